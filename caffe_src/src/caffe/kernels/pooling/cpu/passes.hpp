// Pooling on the CPU: any method and geometry, vectorised and threaded.
#ifndef CAFFE_KERNELS_POOLING_CPU_PASSES_HPP_
#define CAFFE_KERNELS_POOLING_CPU_PASSES_HPP_

#include <cstddef>

#include "caffe/kernels/pooling/problem.hpp"

namespace caffe::kernels {

// How many words forward saves for backward. Their layout depends on the problem alone.
template <typename T>
size_t PoolStateWordsCpu(const PoolProblem<T>& problem);

// With `channels` above 1, the arrays are (images, rows, columns, channels), and an image is that
// many of the geometry's planes. The results are those of the planar layout, draws included.
// `state` may be null if no backward follows.
template <typename T>
void PoolForwardCpu(const PoolProblem<T>& problem, const T* input, T* output, WordOf<T>* state,
                    int channels = 1);

// From the state of a reduction that picks one cell: that cell's index within its plane, or -1.
template <typename T>
void PoolMaskCpu(const PoolGeometry& geometry, const WordOf<T>* state, T* mask);

// Overwrites `input_diff`. A `state` of several words a window may be null: it then sorts again.
template <typename T>
void PoolBackwardCpu(const PoolProblem<T>& problem, const T* input, const WordOf<T>* state,
                     const T* output_diff, T* input_diff, int channels = 1);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_POOLING_CPU_PASSES_HPP_
