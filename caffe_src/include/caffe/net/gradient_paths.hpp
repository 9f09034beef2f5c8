#ifndef CAFFE_NET_GRADIENT_PATHS_HPP_
#define CAFFE_NET_GRADIENT_PATHS_HPP_

#include <vector>

#include "caffe/net.hpp"

namespace caffe {

// Writes out the default weight of a loss that another layer reads, so that it gets a Split.
void StateLossWeights(NetParameter* net);

// For each layer, the bottoms that it must give no gradient although their makers read one.
// Refuses a net that needs a gradient which its layer does not have.
template <typename Dtype>
std::vector<std::vector<Blob<Dtype>*>> FindStoppedGradients(const Net<Dtype>& net);

}  // namespace caffe

#endif  // CAFFE_NET_GRADIENT_PATHS_HPP_
