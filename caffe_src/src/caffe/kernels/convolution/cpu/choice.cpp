// The choice of algorithm.

#include <algorithm>
#include <atomic>
#include <map>
#include <stdexcept>

#include "caffe/kernels/common/workspace.hpp"
#include "caffe/kernels/convolution/convolution.hpp"
#include "caffe/kernels/convolution/cpu/algorithms.hpp"
#include "caffe/kernels/gemm/cpu/onednn_support.hpp"

namespace caffe::kernels {
namespace {

constexpr size_t kWidestVector = 16;

std::atomic<const ConvolutionAlgorithm*> preferred = nullptr;

bool IsDense(const ConvolutionShape& s) {
  return s.groups == 1 && s.y.stride == 1 && s.x.stride == 1 && s.y.pad < s.y.extent() &&
         s.x.pad < s.x.extent();
}

double ImageTiles(const ConvolutionShape& s) {
  return double(FourierTiling(s.y).tiles) * FourierTiling(s.x).tiles;
}

bool SpectralCanDo(const ConvolutionShape& s) {
  // These bound the workspace: a spectrum takes 592 bytes.
  constexpr double kMostChannelPairs = 512 * 512, kMostImageSpectra = 512 << 10;
  return IsDense(s) && s.y.dilation == 1 && s.x.dilation == 1 &&
         std::max(s.y.kernel, s.x.kernel) < kFourierTile &&
         std::min(s.input_pixels(), s.output_pixels()) >= kWidestVector &&
         double(s.in_channels) * s.out_channels <= kMostChannelPairs &&
         ImageTiles(s) * (s.in_channels + s.out_channels) <= kMostImageSpectra;
}

// Costs are in multiplications. The constants are fitted to timings.
bool SpectralPays(const ConvolutionShape& s) {
  constexpr double kImageTransform = 5800, kKernelTransform = 4000, kDirectOverhead = 1.25;
  const double in = RoundUp(s.in_channels, kWidestVector);
  const double out = RoundUp(s.out_channels, kWidestVector);
  const double tile = 4.0 * kFrequencies * in * out + kImageTransform * (in + out);
  const double spectral = s.batch * ImageTiles(s) * tile + kKernelTransform * in * out;
  return spectral < kDirectOverhead * s.batch * s.output_pixels() * s.weight_count();
}

bool UnfoldedCanDo(const ConvolutionShape& s) { return IsDense(s); }

// Planes must fill the vectors, and a strip's windows and a thread's sums must fit the cache.
bool UnfoldedPays(const ConvolutionShape& s) {
  return s.output_pixels() >= 48 && (s.taps() == 1 || s.x.output() >= 7) &&
         s.weight_count() <= (512 << 10) && s.in_channels * s.taps() <= 2048;
}

}  // namespace

const ConvolutionAlgorithm& ChooseConvolution(const ConvolutionShape& shape, bool may_spread) {
  const ConvolutionAlgorithm* const wish = preferred;
  const bool spectral = may_spread && SpectralCanDo(shape);
  if (wish == &kOneDnnConvolution) return *wish;
  if (wish == &kSpectralConvolution && spectral) return *wish;
  if (wish == &kUnfoldedConvolution && UnfoldedCanDo(shape)) return *wish;
  if (spectral && SpectralPays(shape)) return kSpectralConvolution;
  if (UnfoldedCanDo(shape) && UnfoldedPays(shape)) return kUnfoldedConvolution;
  return kOneDnnConvolution;
}

bool HasFastConvolution(const ConvolutionShape& shape) {
  return kOneDnnIsFast || preferred || &ChooseConvolution(shape, true) != &kOneDnnConvolution;
}

void PreferConvolution(const std::string& name) {
  const std::map<std::string, const ConvolutionAlgorithm*> algorithms = {
      {"auto", nullptr},
      {"spectral", &kSpectralConvolution},
      {"unfolded", &kUnfoldedConvolution},
      {"onednn", &kOneDnnConvolution}};
  const auto found = algorithms.find(name);
  if (found == algorithms.end()) {
    throw std::invalid_argument(
        "the convolution algorithm must be auto, spectral, unfolded or onednn, not '" + name + "'");
  }
  preferred = found->second;
}

}  // namespace caffe::kernels
