#ifndef CAFFE_NET_FUSION_FUSIONS_HPP_
#define CAFFE_NET_FUSION_FUSIONS_HPP_

#include <memory>
#include <vector>

#include "caffe/net.hpp"

namespace caffe {

class Chain;

// Runs chains of a float net's layers, such as BatchNorm, Scale and ReLU on one blob, as one
// threaded pass on the CPU. A pass over part of a chain runs its layers one by one instead, so
// every blob and gradient that can be seen is as without this.
class Fusions {
 public:
  explicit Fusions(const Net<float>& net);
  ~Fusions();

  // If a chain starts at layer `first` and ends by `last`, runs it and returns its length.
  // Otherwise it returns 0, and the caller runs that one layer.
  int Forward(int first, int last);
  // The same from layer `last` down.
  int Backward(int last, int first);

 private:
  std::vector<std::shared_ptr<Chain>> chain_of_layer_;
};

}  // namespace caffe

#endif  // CAFFE_NET_FUSION_FUSIONS_HPP_
