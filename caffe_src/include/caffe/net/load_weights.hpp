#ifndef CAFFE_NET_LOAD_WEIGHTS_HPP_
#define CAFFE_NET_LOAD_WEIGHTS_HPP_

#include <string>
#include <vector>

#include "caffe/net.hpp"

namespace caffe {

// How much of a net the files must fill.
enum class Coverage {
  kAny,   // A solver's test net, which takes the rest from the train net.
  kSome,  // Each file fits a layer. Layers left as they were are listed in a warning.
  kAll,
};

// Loads files of either format, in order.
template <typename Dtype>
void LoadWeights(Net<Dtype>* net, const std::vector<std::string>& files, Coverage coverage);

// The files named by a solver's `weights` fields, each of which is a file or a list with commas.
std::vector<std::string> WeightFiles(const SolverParameter& solver);

}  // namespace caffe

#endif  // CAFFE_NET_LOAD_WEIGHTS_HPP_
