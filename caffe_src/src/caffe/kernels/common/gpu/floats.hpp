// The names of cpu/floats-inl.h over single numbers, for arithmetic that both devices compile.
#ifndef CAFFE_KERNELS_COMMON_GPU_FLOATS_HPP_
#define CAFFE_KERNELS_COMMON_GPU_FLOATS_HPP_

#include <cmath>

#include "caffe/kernels/common/portable.hpp"

namespace caffe::kernels::gpu_floats {

using Vector = float;

CAFFE_HOST_DEVICE float Splat(float value) { return value; }
CAFFE_HOST_DEVICE float Zeros() { return 0; }
CAFFE_HOST_DEVICE float Abs(float x) { return fabsf(x); }
CAFFE_HOST_DEVICE float Sqrt(float x) { return sqrtf(x); }
CAFFE_HOST_DEVICE float CopySign(float size, float sign) { return copysignf(size, sign); }
CAFFE_HOST_DEVICE float MulAdd(float a, float b, float c) { return fmaf(a, b, c); }
CAFFE_HOST_DEVICE float MulSub(float a, float b, float c) { return fmaf(a, b, -c); }
CAFFE_HOST_DEVICE float IfThenZeroElse(bool mask, float x) { return mask ? 0 : x; }

// A slope of 1 changes nothing. Adding zero turns the -0 of a zero slope into 0.
template <typename T>
CAFFE_HOST_DEVICE T Rectified(T x, T slope) {
  return x > 0 ? x : slope * x + 0;
}

template <typename T>
CAFFE_HOST_DEVICE T RectifiedDiff(T x, T dy, T slope) {
  return x > 0 ? dy : slope * dy;
}

}  // namespace caffe::kernels::gpu_floats

#endif  // CAFFE_KERNELS_COMMON_GPU_FLOATS_HPP_
