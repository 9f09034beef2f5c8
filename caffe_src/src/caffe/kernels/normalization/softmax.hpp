#ifndef CAFFE_KERNELS_NORMALIZATION_SOFTMAX_HPP_
#define CAFFE_KERNELS_NORMALIZATION_SOFTMAX_HPP_

#include <cstddef>

namespace caffe::kernels {

// Softmax over the middle axis of an (outer, channels, inner) array. It may work in place.
void SoftmaxForward(size_t outer, size_t channels, size_t inner, const float* x, float* y);
void SoftmaxForwardGpu(size_t outer, size_t channels, size_t inner, const float* x, float* y);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_NORMALIZATION_SOFTMAX_HPP_
