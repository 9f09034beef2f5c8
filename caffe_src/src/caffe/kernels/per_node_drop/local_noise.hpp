// The element-wise steps of local reparameterization, y = x W' + sqrt(x^2 (W^2)') (m - 1).
#ifndef CAFFE_KERNELS_PER_NODE_DROP_LOCAL_NOISE_HPP_
#define CAFFE_KERNELS_PER_NODE_DROP_LOCAL_NOISE_HPP_

#include <cmath>
#include <cstdint>

#include "caffe/kernels/common/portable.hpp"

namespace caffe::kernels {

// out = a * b
template <class T>
struct SetProduct {
  const T *a, *b;
  T* out;

  CAFFE_HOST_DEVICE void operator()(int64_t i) const { out[i] = a[i] * b[i]; }
};

// out += a * b
template <class T>
struct AddProduct {
  const T *a, *b;
  T* out;

  CAFFE_HOST_DEVICE void operator()(int64_t i) const { out[i] += a[i] * b[i]; }
};

// Adds the noise to y, and replaces each factor m by the derivative of y by half the variance.
template <class T>
struct AddLocalNoise {
  const T* variance;
  T *factor, *y;

  CAFFE_HOST_DEVICE void operator()(int64_t i) const {
    const T deviation = std::sqrt(variance[i]), noise = factor[i] - 1;
    y[i] += deviation * noise;
    factor[i] = deviation > 0 ? noise / deviation : T{0};
  }
};

template <class Step>
void ForEachElement(int64_t count, const Step step) {
#pragma omp parallel for simd schedule(static) firstprivate(step) if (parallel : count > 1 << 14)
  for (int64_t i = 0; i < count; ++i) step(i);
}

// The same on device memory, in LaunchStream().
template <class Step>
void ForEachElementGpu(int64_t count, Step step);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_PER_NODE_DROP_LOCAL_NOISE_HPP_
