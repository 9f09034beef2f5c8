#ifndef CAFFE_KERNELS_NORMALIZATION_LRN_HPP_
#define CAFFE_KERNELS_NORMALIZATION_LRN_HPP_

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

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_NORMALIZATION_LRN_HPP_
