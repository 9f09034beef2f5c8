#ifndef CAFFE_KERNELS_CONVOLUTION_CPU_ALGORITHMS_HPP_
#define CAFFE_KERNELS_CONVOLUTION_CPU_ALGORITHMS_HPP_

#include <optional>

#include "caffe/kernels/convolution/convolution.hpp"

namespace caffe::kernels {

// At stride 1, the shape of the convolution that turns the output's gradient into the input's.
inline ConvolutionShape Reversed(const ConvolutionShape& s) {
  const auto reversed = [](const ConvolutionAxis& axis) {
    return ConvolutionAxis{axis.output(), axis.kernel, 1, axis.extent() - 1 - axis.pad,
                           axis.dilation};
  };
  return {s.batch, s.groups, s.out_channels, s.in_channels, reversed(s.y), reversed(s.x)};
}

// An algorithm that transforms tiles spreads each value's rounding error over its tile.
struct Spread {
  int tile;
  // By how much the inputs near a window may outweigh those in it, as a ratio of norms, before the
  // error nears 1e-3 of the output.
  float most_ratio;
};

struct ConvolutionAlgorithm {
  const char* name;
  void (*forward)(const ConvolutionShape&, const ConvolutionForwardArgs&);
  void (*backward)(const ConvolutionShape&, const ConvolutionBackwardArgs&);
  std::optional<Spread> spread = {};
};

// The fastest algorithm, by a rule on the shape: timing them would make runs differ.
const ConvolutionAlgorithm& ChooseConvolution(const ConvolutionShape& shape, bool may_spread,
                                              bool keeps_weights);

// oneDNN's direct convolution on its channel-blocked layouts. Any shape.
extern const ConvolutionAlgorithm kOneDnnConvolution;

// The same with factors in bfloat16, on a processor that has it.
extern const ConvolutionAlgorithm kBfloat16Convolution;

// Matrix products on strips of unfolded windows, with no change of layout. One group, stride 1,
// and less padding than the kernel spans.
extern const ConvolutionAlgorithm kUnfoldedConvolution;

// One matrix product on the windows of several images. One group.
extern const ConvolutionAlgorithm kGatheredConvolution;

// Products of 12x12 Fourier transforms. One group, stride and dilation 1, kernels below 12x12,
// less padding than that, and planes of 16 pixels or more.
extern const ConvolutionAlgorithm kSpectralConvolution;

// Winograd's F(4x4, 3x3). One group, stride and dilation 1, 3x3 kernels, and padding below 3.
extern const ConvolutionAlgorithm kWinogradConvolution;

// Another algorithm, on a copy of the pixels that a strided 1x1 kernel reads. No padding.
extern const ConvolutionAlgorithm kSubsampledConvolution;

// One filter for each channel, with a channel in each lane.
extern const ConvolutionAlgorithm kDepthwiseConvolution;

// Turns the plain sums in these images of the output into its values.
void FinishImages(const ConvolutionShape& shape, const ConvolutionForwardArgs& args, int begin,
                  int end);

constexpr int kWinogradTile = 6, kWinogradStep = 4;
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
