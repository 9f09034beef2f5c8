// GPU kernels written so that the host can run them too. Such a kernel is a struct of arguments
// with
//
//   kThreads    the threads in a block,
//   Shared      its shared memory,
//   Registers   what a thread keeps from one phase to the next,
//   Blocks()    the size of its grid, and
//   Run(block)  a sequence of block.Phase([&](int thread, Registers&) { ... }) calls.
//
// A barrier follows each phase. kernels/common/gpu/launch.cuh runs it on a device, and the tests on
// the host.
#ifndef CAFFE_KERNELS_COMMON_GPU_BLOCK_KERNEL_HPP_
#define CAFFE_KERNELS_COMMON_GPU_BLOCK_KERNEL_HPP_

#include <cstdint>

#include "caffe/kernels/common/portable.hpp"

// An array stays in registers only if every index into it is a constant.
#ifdef __CUDA_ARCH__
#define CAFFE_DEVICE_UNROLL _Pragma("unroll")
#define CAFFE_DEVICE_NO_UNROLL _Pragma("unroll 1")
#else
#define CAFFE_DEVICE_UNROLL
#define CAFFE_DEVICE_NO_UNROLL
#endif

namespace caffe::kernels {

constexpr int kWarpThreads = 32;

// Reads `count` values of a column, from array[first] down, and sets the rest of `to` to zero.
// Issued together, the loads overlap.
template <int kSize, class T>
CAFFE_HOST_DEVICE void LoadColumn(const T* array, int64_t first, int stride, int count,
                                  T (&to)[kSize]) {
  if (count >= kSize) {
    const T* from = array + first;
    CAFFE_DEVICE_UNROLL
    for (int i = 0; i < kSize; ++i) to[i] = from[int64_t{i} * stride];
  } else {
    CAFFE_DEVICE_UNROLL
    for (int i = 0; i < kSize; ++i, first += stride) to[i] = i < count ? array[first] : T{0};
  }
}

template <int kSize, class T>
CAFFE_HOST_DEVICE void StoreColumn(const T (&from)[kSize], T* array, int64_t first, int stride,
                                   int count) {
  CAFFE_DEVICE_UNROLL
  for (int i = 0; i < kSize; ++i, first += stride) {
    if (i < count) array[first] = from[i];
  }
}

// Calls work(index) for each index below `count`, one index a thread.
template <class Work>
struct EachIndex {
  static constexpr int kThreads = 128;
  struct Shared {};
  struct Registers {};

  int64_t count;
  Work work;

  int64_t Blocks() const { return (count + kThreads - 1) / kThreads; }

  template <class Block>
  CAFFE_HOST_DEVICE void Run(Block& block) const {
    block.Phase([&](int thread, Registers&) {
      const int64_t index = int64_t{block.index} * kThreads + thread;
      if (index < count) work(index);
    });
  }
};

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_COMMON_GPU_BLOCK_KERNEL_HPP_
