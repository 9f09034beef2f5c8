#ifndef CAFFE_KERNELS_COMMON_PORTABLE_HPP_
#define CAFFE_KERNELS_COMMON_PORTABLE_HPP_

#include <cstddef>

// Marks the code that the CPU and the GPU share.
#ifdef __CUDACC__
#define CAFFE_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define CAFFE_HOST_DEVICE inline
#endif

namespace caffe::kernels {

// The pieces that `count` things take. No sum is formed that could overflow.
template <class Count, class Piece>
CAFFE_HOST_DEVICE constexpr auto CeilDiv(Count count, Piece piece) {
  return count / piece + (count % piece != 0);
}

CAFFE_HOST_DEVICE constexpr size_t RoundUp(size_t value, size_t multiple) {
  return CeilDiv(value, multiple) * multiple;
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_COMMON_PORTABLE_HPP_
