// Pooling on the GPU. Pointers, the problem's table included, lead to device memory. Calls queue
// work in LaunchStream(); check cudaPeekAtLastError() after them.
#ifndef CAFFE_KERNELS_POOLING_GPU_PASSES_HPP_
#define CAFFE_KERNELS_POOLING_GPU_PASSES_HPP_

#include <cstddef>

#include "caffe/kernels/pooling/problem.hpp"

namespace caffe::kernels {

// Scratch memory for either pass, often 0. It carries nothing from forward to backward.
template <typename T>
size_t PoolWorkspaceBytesGpu(const PoolProblem<T>& problem);

// If PicksOneCell(problem.reduction), `picked` receives for each window that cell's index within
// its plane, or -1, and so does `mask`. Either may be null.
template <typename T>
void PoolForwardGpu(const PoolProblem<T>& problem, const T* input, T* output, int* picked, T* mask,
                    void* workspace);

// Overwrites `input_diff`. `picked` is read only if PicksOneCell(problem.reduction).
template <typename T>
void PoolBackwardGpu(const PoolProblem<T>& problem, const T* input, const int* picked,
                     const T* output_diff, T* input_diff, void* workspace);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_POOLING_GPU_PASSES_HPP_
