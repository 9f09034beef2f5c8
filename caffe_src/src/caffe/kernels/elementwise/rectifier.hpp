#ifndef CAFFE_KERNELS_ELEMENTWISE_RECTIFIER_HPP_
#define CAFFE_KERNELS_ELEMENTWISE_RECTIFIER_HPP_

#include <cstddef>

namespace caffe::kernels {

// ReLU and PReLU: y = x if x > 0, else slope * x. All of these may work in place.

void ReluForward(size_t count, float slope, const float* x, float* y);
void ReluBackward(size_t count, float slope, const float* x, const float* dy, float* dx);

struct Prelu {
  int batch, channels, pixels;
  const float* slopes;
  bool shared;  // One slope for all channels.
};

// `saved_x`, if not null, receives a copy of x.
void PreluForward(const Prelu& prelu, const float* x, float* y, float* saved_x);

// Adds to `slope_diff`. Either gradient may be null.
void PreluBackward(const Prelu& prelu, const float* x, const float* dy, float* dx,
                   float* slope_diff);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_ELEMENTWISE_RECTIFIER_HPP_
