// Dropout in one pass. No mask is stored: backward applies the same function to the gradient.
#ifndef CAFFE_KERNELS_DROPOUT_DROPOUT_HPP_
#define CAFFE_KERNELS_DROPOUT_DROPOUT_HPP_

#include <cstdint>

#include "caffe/kernels/dropout/mask.hpp"

namespace caffe::kernels {

// Element 1024 b + 32 j + c takes bit j of KeepBits({c, 0, b}), so that neighbouring lanes or GPU
// threads draw one word each and touch neighbouring elements.
constexpr int kDropoutColumns = 32;
constexpr int kDropoutBlock = kDropoutColumns * kBitsPerWord;

// out = in * (kept ? mask.scale : 0). `out` may be `in`.
template <class T>
void Dropout(const DropMask& mask, int64_t count, const T* in, T* out);

// The same on device memory, in LaunchStream().
template <class T>
void DropoutGpu(const DropMask& mask, int64_t count, const T* in, T* out);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_DROPOUT_DROPOUT_HPP_
