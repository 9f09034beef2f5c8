#ifndef CAFFE_KERNELS_CONVOLUTION_CONVOLUTION_HPP_
#define CAFFE_KERNELS_CONVOLUTION_CONVOLUTION_HPP_

#include <cstddef>
#include <string>

namespace caffe::kernels {

struct ConvolutionAxis {
  int input, kernel, stride, pad, dilation;

  int extent() const { return dilation * (kernel - 1) + 1; }
  int output() const { return (input + 2 * pad - extent()) / stride + 1; }
};

// A 2-D convolution of NCHW images with (out_channels, in_channels / groups, height, width)
// weights.
struct ConvolutionShape {
  int batch, groups, in_channels, out_channels;
  ConvolutionAxis y, x;

  int taps() const { return y.kernel * x.kernel; }
  size_t input_pixels() const { return size_t(y.input) * x.input; }
  size_t output_pixels() const { return size_t(y.output()) * x.output(); }
  size_t input_size() const { return in_channels * input_pixels(); }
  size_t output_size() const { return out_channels * output_pixels(); }
  size_t weight_count() const { return size_t(out_channels) * (in_channels / groups) * taps(); }
};

struct ConvolutionForwardArgs {
  const float* input;
  const float* weights;
  const float* bias;  // May be null.
  float* output;
};

// A null gradient is not computed. That of the input is overwritten; that of the weights is added
// to.
struct ConvolutionBackwardArgs {
  const float* input;  // Read only for weight_diff.
  const float* weights;
  const float* output_diff;
  float* input_diff;
  float* weight_diff;
  float* bias_diff;  // Added to; only together with weight_diff.
};

// One way to convolve. None keeps anything derived from the weights between calls.
struct ConvolutionAlgorithm {
  void (*forward)(const ConvolutionShape&, const ConvolutionForwardArgs&);
  void (*backward)(const ConvolutionShape&, const ConvolutionBackwardArgs&);
};

// The fastest algorithm, by a rule on the shape: timing them would make runs differ. Null where
// Caffe's own engine is the better choice.
const ConvolutionAlgorithm* ChooseConvolution(const ConvolutionShape& shape);

// Makes "spectral", "unfolded" or "onednn" the choice for every shape that it can do; "auto"
// restores the rule. Throws std::invalid_argument for another name.
void PreferConvolution(const std::string& name);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_CONVOLUTION_CONVOLUTION_HPP_
