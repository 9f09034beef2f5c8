#ifndef CAFFE_KERNELS_COMMON_GPU_DIVISOR_HPP_
#define CAFFE_KERNELS_COMMON_GPU_DIVISOR_HPP_

#include <cstdint>

#include "caffe/kernels/common/portable.hpp"

namespace caffe::kernels {

// Divides numbers below 2^31 by multiplying.
struct Divisor {
  int value, shift = 31;
  uint32_t multiplier;

  explicit Divisor(int divisor) : value(divisor) {
    while ((int64_t{1} << (shift - 31)) < divisor) ++shift;
    multiplier = static_cast<uint32_t>(((uint64_t{1} << shift) + divisor - 1) / divisor);
  }
  CAFFE_HOST_DEVICE int Quotient(int n) const {
    return static_cast<int>(uint64_t{multiplier} * static_cast<uint32_t>(n) >> shift);
  }
  CAFFE_HOST_DEVICE int Remainder(int n) const { return n - Quotient(n) * value; }
};

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_COMMON_GPU_DIVISOR_HPP_
