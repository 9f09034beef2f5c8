// BatchNorm, Scale and ReLU, or any part of them, as one pass over an NCHW array:
//   y = ReLU(gamma * (x - mean) * inverse + beta)
#ifndef CAFFE_KERNELS_NORMALIZATION_CHANNEL_AFFINE_HPP_
#define CAFFE_KERNELS_NORMALIZATION_CHANNEL_AFFINE_HPP_

#include <cmath>
#include <cstddef>

#include "caffe/kernels/common/portable.hpp"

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

  CAFFE_HOST_DEVICE void SetMeasured(int c, double its_mean, double its_variance) const {
    mean[c] = its_mean;
    variance[c] = its_variance;
    inverse[c] = measure == Measure::kVariance    ? 1 / sqrt(its_variance + eps)
                 : measure == Measure::kDeviation ? 1 / (sqrt(its_variance) + eps)
                                                  : 1;
  }

  // -2 / inverse times the derivative of the inverse by the variance.
  CAFFE_HOST_DEVICE double VarianceSlope(int c) const {
    const double its_inverse = inverse[c], its_variance = variance[c];
    if (measure == Measure::kVariance) return its_inverse * its_inverse;
    return measure == Measure::kDeviation && its_variance > 0 ? its_inverse / sqrt(its_variance)
                                                              : 0;
  }
};

// BatchNorm's blobs: decaying sums of the mean, of the unbiased variance and of 1. All are null
// where there is no BatchNorm.
struct RunningStatistics {
  float *means, *variances, *count;
  float keep;

  // Sets the mean and the inverse of a channel that is not measured.
  CAFFE_HOST_DEVICE void Read(const ChannelAffine& a, int c) const {
    const float share = !count || *count == 0 ? 0 : 1 / *count;
    a.mean[c] = count ? share * means[c] : 0;
    a.inverse[c] = count ? 1 / sqrtf(share * variances[c] + a.eps) : 1;
  }

  // Adds what was measured in a channel.
  CAFFE_HOST_DEVICE void Add(const ChannelAffine& a, int c) const {
    if (!count) return;
    const float samples = a.batch * a.pixels, unbias = samples > 1 ? samples / (samples - 1) : 1;
    means[c] = keep * means[c] + a.mean[c];
    variances[c] = keep * variances[c] + unbias * a.variance[c];
    if (c == 0) *count = keep * *count + 1;
  }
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

// On the GPU, `gamma` and `beta` may be null, and forward also reads or adds to the statistics.
size_t ChannelAffineWorkspaceFloatsGpu(const ChannelAffine& affine);
void ChannelAffineForwardGpu(const ChannelAffine& affine, const RunningStatistics& statistics,
                             const float* x, float* y, float* saved_x, float* workspace);
void ChannelAffineBackwardGpu(const ChannelAffine& affine, const float* x, const float* dy,
                              const ChannelAffineDiffs& diffs, float* workspace);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_NORMALIZATION_CHANNEL_AFFINE_HPP_
