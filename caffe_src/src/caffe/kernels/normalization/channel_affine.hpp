// BatchNorm, Scale and ReLU, or any part of them, as one pass over an NCHW array:
//   y = ReLU(gamma * (x - mean) * inverse + beta)
#ifndef CAFFE_KERNELS_NORMALIZATION_CHANNEL_AFFINE_HPP_
#define CAFFE_KERNELS_NORMALIZATION_CHANNEL_AFFINE_HPP_

#include <cstddef>

namespace caffe::kernels {

struct ChannelAffine {
  // How `inverse` follows from the variance that is measured.
  enum class Measure {
    kNothing,    // The caller gives `mean` and `inverse`.
    kMean,       // It is 1.
    kVariance,   // 1 / sqrt(variance + eps), as in BatchNorm.
    kDeviation,  // 1 / (sqrt(variance) + eps), as in MVN.
  };

  int batch, channels;
  size_t pixels;
  Measure measure;
  float eps;
  // Each has a value for each channel.
  float *mean, *variance, *inverse;
  const float *gamma, *beta;
  float slope;  // Of the ReLU's negative side; 1 is no ReLU.
};

// `y` may be `x`. `saved_x`, if not null, receives a copy of x.
void ChannelAffineForward(const ChannelAffine& affine, const float* x, float* y, float* saved_x);

// Any of these may be null.
struct ChannelAffineDiffs {
  float* x;  // May be dy.
  // Receives dy behind the ReLU, times gamma if `inner_is_scaled`. May be dy.
  float* inner;
  bool inner_is_scaled;
  float *gamma, *beta;  // Added to.
};

void ChannelAffineBackward(const ChannelAffine& affine, const float* x, const float* dy,
                           const ChannelAffineDiffs& diffs);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_NORMALIZATION_CHANNEL_AFFINE_HPP_
