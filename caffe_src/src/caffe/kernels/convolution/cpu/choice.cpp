// The choice of algorithm.

#include <algorithm>
#include <atomic>
#include <map>
#include <set>
#include <stdexcept>

#include "caffe/kernels/common/workspace.hpp"
#include "caffe/kernels/convolution/convolution.hpp"
#include "caffe/kernels/convolution/cpu/algorithms.hpp"
#include "caffe/kernels/gemm/bfloat16.hpp"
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

bool WinogradCanDo(const ConvolutionShape& s) {
  constexpr double kMostChannelPairs = 1024 * 1024;  // Each takes 144 bytes of workspace.
  return IsDense(s) && s.y.dilation == 1 && s.x.dilation == 1 && s.y.kernel == 3 &&
         s.x.kernel == 3 && double(s.in_channels) * s.out_channels <= kMostChannelPairs;
}

bool DepthwiseCanDo(const ConvolutionShape& s) {
  // A thread holds whole padded planes, of 64 bytes a pixel.
  constexpr double kMostPixels = 300 << 10;
  return s.groups == s.in_channels && s.groups == s.out_channels &&
         std::max(s.y.stride, s.x.stride) <= 4 &&
         (s.y.input + 2.0 * s.y.pad) * (s.x.input + 2.0 * s.x.pad) <= kMostPixels;
}

bool SubsampledCanDo(const ConvolutionShape& s) {
  return s.taps() == 1 && s.y.pad == 0 && s.x.pad == 0 && std::max(s.y.stride, s.x.stride) > 1;
}

bool GatheredCanDo(const ConvolutionShape& s) {
  constexpr double kMostWindowFloats = 4 << 20;  // Of one image.
  return s.groups == 1 && double(s.in_channels) * s.taps() * s.output_pixels() <= kMostWindowFloats;
}

// Planes must fill the vectors, and a strip's windows and a thread's sums must fit the cache.
bool UnfoldedPays(const ConvolutionShape& s) {
  return s.output_pixels() >= 48 && (s.taps() == 1 || s.x.output() >= 7) &&
         s.weight_count() <= (512 << 10) && s.in_channels * s.taps() <= 2048;
}

// Each float that is gathered or scattered must have many products to pay for it.
bool GatheredPays(const ConvolutionShape& s) {
  return kOneDnnIsFast && GatheredCanDo(s) &&
         std::min(s.out_channels, s.in_channels * s.taps()) >= 128;
}

// Of those that sum directly in float32.
const ConvolutionAlgorithm& FastestDirect(const ConvolutionShape& s) {
  // With few strips, the unfolded products wait for heavy weights.
  const bool has_few_strips = s.batch * s.output_pixels() <= 1024 && s.weight_count() >= (64 << 10);
  if (IsDense(s) && UnfoldedPays(s) && !(has_few_strips && GatheredPays(s)))
    return kUnfoldedConvolution;
  return GatheredPays(s) ? kGatheredConvolution : kOneDnnConvolution;
}

// What a tiled algorithm costs, in multiplications. The constants are fitted to timings.
struct TileCosts {
  double products, image_transform, kernel_transform;

  double Total(const ConvolutionShape& s, double image_tiles) const {
    const double in = RoundUp(s.in_channels, kWidestVector);
    const double out = RoundUp(s.out_channels, kWidestVector);
    const double tile = products * in * out + image_transform * (in + out);
    return s.batch * image_tiles * tile + kernel_transform * in * out;
  }
};

const ConvolutionAlgorithm& Cheapest(const ConvolutionShape& s, bool may_spread,
                                     bool keeps_weights) {
  constexpr double kDirectOverhead = 1.25;
  const double direct = kDirectOverhead * s.batch * s.output_pixels() * s.weight_count();
  const ConvolutionAlgorithm* cheapest = &FastestDirect(s);
  double least = direct;
  const auto consider = [&](const ConvolutionAlgorithm& algorithm, double cost) {
    if (cost < least) least = cost, cheapest = &algorithm;
  };
  // With fewer channels, most of a vector of bfloat16 would be padding.
  if (s.mixed && size_t(std::min(s.in_channels, s.out_channels) / s.groups) >= kWidestVector) {
    const bool copies_anyway = cheapest != &kUnfoldedConvolution;
    const double floats =
        s.batch * double(s.input_size() + s.output_size()) + (keeps_weights ? 0 : s.weight_count());
    consider(kBfloat16Convolution, Bfloat16Cost(direct, copies_anyway ? 0 : floats));
  }
  if (may_spread && SpectralCanDo(s)) {
    consider(kSpectralConvolution, TileCosts{4 * kFrequencies, 5800, 4000}.Total(s, ImageTiles(s)));
  }
  if (may_spread && WinogradCanDo(s)) {
    const TileCosts costs = {kWinogradTile * kWinogradTile, 600, keeps_weights ? 450.0 : 900.0};
    const double rows = CeilDiv(s.y.output(), kWinogradStep);
    consider(kWinogradConvolution, costs.Total(s, rows * CeilDiv(s.x.output(), kWinogradStep)));
  }
  return *cheapest;
}

const std::map<const ConvolutionAlgorithm*, bool (*)(const ConvolutionShape&)> kCanDo = {
    {&kSpectralConvolution, SpectralCanDo},
    {&kWinogradConvolution, WinogradCanDo},
    {&kUnfoldedConvolution, IsDense},
    {&kGatheredConvolution, GatheredCanDo},
    {&kSubsampledConvolution, SubsampledCanDo},
    {&kDepthwiseConvolution, DepthwiseCanDo},
    {&kBfloat16Convolution, [](const ConvolutionShape& s) { return s.mixed && HasBfloat16(); }},
    {&kOneDnnConvolution, [](const ConvolutionShape&) { return true; }}};

}  // namespace

const ConvolutionAlgorithm& ChooseConvolution(const ConvolutionShape& shape, bool may_spread,
                                              bool keeps_weights) {
  const ConvolutionAlgorithm* const wish = preferred;
  if (wish && kCanDo.at(wish)(shape) && (may_spread || !wish->spread)) return *wish;
  if (SubsampledCanDo(shape) && !GatheredPays(shape)) return kSubsampledConvolution;
  if (shape.groups > 1 && DepthwiseCanDo(shape)) return kDepthwiseConvolution;
  return Cheapest(shape, may_spread, keeps_weights);
}

bool HasFastConvolution(const ConvolutionShape& shape) {
  return kOneDnnIsFast || preferred ||
         &ChooseConvolution(shape, true, false) != &kOneDnnConvolution;
}

void PreferConvolution(const std::string& name) {
  const auto named = std::find_if(kCanDo.begin(), kCanDo.end(),
                                  [&](const auto& entry) { return entry.first->name == name; });
  if (named == kCanDo.end() && name != "auto") {
    std::set<std::string> names;
    for (const auto& entry : kCanDo) names.insert(entry.first->name);
    std::string message = "the convolution algorithm must be auto";
    for (const std::string& known : names) message += ", " + known;
    throw std::invalid_argument(message + "; not '" + name + "'");
  }
  preferred = named == kCanDo.end() ? nullptr : named->first;
}

}  // namespace caffe::kernels
