// A layer's bias and the ReLU after it, in place on the layer's NCHW top.
#ifndef CAFFE_KERNELS_BIAS_BIAS_HPP_
#define CAFFE_KERNELS_BIAS_BIAS_HPP_

#include <cstddef>

namespace caffe::kernels {

struct BiasedTop {
  int batch, channels, pixels;
  float slope;  // Of the ReLU's negative side; 1 is no ReLU.
};

// `bias` may be null.
template <typename T>
void AddBiasGpu(const BiasedTop& top, const T* bias, T* y);

// Takes dy back through the ReLU, and adds its sums to `bias_diff` unless that is null.
size_t BiasWorkspaceValuesGpu(const BiasedTop& top);
template <typename T>
void BiasBackwardGpu(const BiasedTop& top, const T* y, T* dy, T* bias_diff, T* workspace);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_BIAS_BIAS_HPP_
