// The bias's gradient beside the fused products. Its rows are added in order on either device.
#ifndef CAFFE_KERNELS_PER_NODE_DROP_BIAS_HPP_
#define CAFFE_KERNELS_PER_NODE_DROP_BIAS_HPP_

#include <cstdint>

#include "caffe/kernels/per_node_drop/product.hpp"

namespace caffe::kernels {

template <class T>
void AddBiasGradient(DenseShape shape, const T* dy, T* dbias) {
  for (int row = 0; row < shape.rows(); ++row, dy += shape.units) {
#pragma omp simd
    for (int unit = 0; unit < shape.units; ++unit) dbias[unit] += dy[unit];
  }
}

// The same on device memory.
template <class T>
void AddBiasGradientGpu(DenseShape shape, const T* dy, T* dbias);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_PER_NODE_DROP_BIAS_HPP_
