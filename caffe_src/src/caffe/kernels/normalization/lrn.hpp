#ifndef CAFFE_KERNELS_NORMALIZATION_LRN_HPP_
#define CAFFE_KERNELS_NORMALIZATION_LRN_HPP_

#include <cstddef>

namespace caffe::kernels {

// y = x (shift + scale * sum of x^2 over a window)^-beta. The window spans `size` channels, or
// `size` by `size` pixels within a channel.
struct Lrn {
  int batch, channels, height, width;
  bool within_channel;
  int size;
  float shift, scale, beta;
};

void LrnForward(const Lrn& lrn, const float* x, float* y);

// Recomputes the sums, which is faster than storing them.
void LrnBackward(const Lrn& lrn, const float* x, const float* dy, float* dx);

// Within a channel only.
size_t LrnWorkspaceFloatsGpu(const Lrn& lrn);
void LrnForwardGpu(const Lrn& lrn, const float* x, float* y, float* workspace);
void LrnBackwardGpu(const Lrn& lrn, const float* x, const float* dy, float* dx, float* workspace);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_NORMALIZATION_LRN_HPP_
