#ifndef CAFFE_KERNELS_CONVOLUTION_CONVOLUTION_HPP_
#define CAFFE_KERNELS_CONVOLUTION_CONVOLUTION_HPP_

#include <cstddef>
#include <map>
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
  bool mixed = false;  // Whether the factors may be rounded to bfloat16.

  int taps() const { return y.kernel * x.kernel; }
  size_t input_pixels() const { return size_t(y.input) * x.input; }
  size_t output_pixels() const { return size_t(y.output()) * x.output(); }
  size_t input_size() const { return in_channels * input_pixels(); }
  size_t output_size() const { return out_channels * output_pixels(); }
  size_t weight_count() const { return size_t(out_channels) * (in_channels / groups) * taps(); }
};

class KeptWeights;

// output = ReLU(scale * sums + bias), with a scale and a bias for each channel.
struct ConvolutionForwardArgs {
  const float* input;
  const float* weights;
  const float* bias;  // May be null.
  float* output;
  const float* scale = nullptr;
  float slope = 1;              // Of the ReLU's negative side; 1 is no ReLU.
  KeptWeights* kept = nullptr;  // Without it, the weights are transformed anew.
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

// False where Caffe's own engine is the better choice.
bool HasFastConvolution(const ConvolutionShape& shape);

// By whichever algorithm, an output whose inputs are all zero is exactly its bias, and a huge or
// non-finite input affects only the outputs that see it.
void ConvolutionForward(const ConvolutionShape& shape, const ConvolutionForwardArgs& args);
void ConvolutionBackward(const ConvolutionShape& shape, const ConvolutionBackwardArgs& args);

// Makes an algorithm the choice for every shape that it can do; "auto" restores the rule. Throws
// std::invalid_argument for an unknown name.
void PreferConvolution(const std::string& name);

// The images that each algorithm has taken, in either pass, since this thread last asked.
std::map<std::string, size_t> TakeConvolutionCounts();

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_CONVOLUTION_CONVOLUTION_HPP_
