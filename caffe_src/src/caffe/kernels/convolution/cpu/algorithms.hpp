#ifndef CAFFE_KERNELS_CONVOLUTION_CPU_ALGORITHMS_HPP_
#define CAFFE_KERNELS_CONVOLUTION_CPU_ALGORITHMS_HPP_

#include "caffe/kernels/convolution/convolution.hpp"

namespace caffe::kernels {

// oneDNN's direct convolution on its channel-blocked layouts. Any shape.
extern const ConvolutionAlgorithm kOneDnnConvolution;

// Matrix products on strips of unfolded windows, with no change of layout. One group, stride 1,
// and less padding than the kernel spans.
extern const ConvolutionAlgorithm kUnfoldedConvolution;

// Products of 12x12 Fourier transforms. One group, stride and dilation 1, kernels below 12x12,
// and planes of 16 pixels or more.
extern const ConvolutionAlgorithm kSpectralConvolution;

constexpr int kFourierTile = 12;
// A real 12x12 tile has this many distinct complex frequencies.
constexpr int kFrequencies = 74;

// How tiles cover an axis: each yields `step` outputs.
struct FourierTiling {
  explicit FourierTiling(const ConvolutionAxis& axis)
      : step(kFourierTile - axis.kernel + 1), tiles((axis.output() + step - 1) / step) {}

  int step, tiles;
};

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_CONVOLUTION_CPU_ALGORITHMS_HPP_
