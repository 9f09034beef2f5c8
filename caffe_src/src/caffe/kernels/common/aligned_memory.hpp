#ifndef CAFFE_KERNELS_COMMON_ALIGNED_MEMORY_HPP_
#define CAFFE_KERNELS_COMMON_ALIGNED_MEMORY_HPP_

#include <cstddef>

namespace caffe::kernels {

// Like malloc, and freed with free, but aligned for the widest vectors.
void* AllocateAligned(size_t bytes);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_COMMON_ALIGNED_MEMORY_HPP_
