#ifndef CAFFE_LAYERS_LOG_PROBABILITY_HPP_
#define CAFFE_LAYERS_LOG_PROBABILITY_HPP_

#include <cfloat>
#include <cmath>

#include "caffe/kernels/common/portable.hpp"

namespace caffe {

// The logarithm of the softmax `probability` of class `label`. Where that has underflowed, it is
// taken from the scores, which lie `stride` apart.
template <typename Dtype>
CAFFE_HOST_DEVICE Dtype LogProbability(Dtype probability, const Dtype* scores, int classes,
                                       int stride, int label) {
  if (!(probability < FLT_MIN)) return std::log(probability);
  Dtype highest = scores[0], sum = 0;
  for (int c = 1; c < classes; ++c) {
    if (scores[c * stride] > highest) highest = scores[c * stride];
  }
  for (int c = 0; c < classes; ++c) sum += std::exp(scores[c * stride] - highest);
  return scores[label * stride] - highest - std::log(sum);
}

}  // namespace caffe

#endif  // CAFFE_LAYERS_LOG_PROBABILITY_HPP_
