// PerNodeDrop's three products, fused with the drawing of its mask:
//   y[b,t,u] = bias[u] + sum over i of m[b,u,i] W[u,i] x[b,t,i]
// No result depends on the number of threads.
#ifndef CAFFE_KERNELS_PER_NODE_DROP_PRODUCT_HPP_
#define CAFFE_KERNELS_PER_NODE_DROP_PRODUCT_HPP_

#include <algorithm>
#include <cstdint>

#include "caffe/kernels/per_node_drop/mask.hpp"

namespace caffe::kernels {

struct DenseShape {
  int samples, steps, units, inputs;

  CAFFE_HOST_DEVICE int rows() const { return samples * steps; }
};

// Forward leaves the keep bits of the first `groups` groups of units here. Backward draws the
// rest again. The layout, [group][sample][input], is the same for every SIMD target and device.
struct KeptBits {
  uint32_t* words = nullptr;
  int groups = 0;

  CAFFE_HOST_DEVICE static int64_t RowWords(DenseShape shape) {
    // An odd number of cache lines, so that a column of rows spreads over the cache's sets.
    return ((int64_t{shape.inputs} + 15) / 16 | 1) * 16;
  }
  static int64_t GroupWords(DenseShape shape) { return shape.samples * RowWords(shape); }

  // How many groups of a DROP mask fit the memory budget.
  static int GroupsWithinBudget(DenseShape shape) {
    constexpr int64_t kBudgetWords = (32 << 20) / sizeof(uint32_t);
    return std::min((int64_t{shape.units} + kBitsPerWord - 1) / kBitsPerWord,
                    kBudgetWords / std::max<int64_t>(GroupWords(shape), 1));
  }

  CAFFE_HOST_DEVICE static int64_t RowStart(DenseShape shape, int group, int sample) {
    return (int64_t{group} * shape.samples + sample) * RowWords(shape);
  }
  CAFFE_HOST_DEVICE uint32_t* Row(DenseShape shape, int group, int sample) const {
    return words + RowStart(shape, group, sample);
  }
};

template <class T>
struct MaskedDense {
  PerNodeMask mask;
  DenseShape shape;
  KeptBits kept;     // no groups for GAUSSIAN
  const T* x;        // (samples, steps, inputs)
  const T* weights;  // (units, inputs)
};

// `bias` may be null.
template <class T>
void MaskedDenseForward(const MaskedDense<T>& dense, const T* bias, T* y);

// Sets `dx` and adds to `dweights`; either may be null.
template <class T>
void MaskedDenseBackward(const MaskedDense<T>& dense, const T* dy, T* dx, T* dweights);

// The same on device memory, in LaunchStream().
template <class T>
void MaskedDenseForwardGpu(const MaskedDense<T>& dense, const T* bias, T* y);
template <class T>
void MaskedDenseBackwardGpu(const MaskedDense<T>& dense, const T* dy, T* dx, T* dweights);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_PER_NODE_DROP_PRODUCT_HPP_
