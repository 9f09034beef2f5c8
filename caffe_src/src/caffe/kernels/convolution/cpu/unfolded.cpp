// Convolution as matrix products on NCHW data. The windows of one strip of output pixels are
// unfolded at a time, so they never leave the cache. The weights are used as they lie, which suits
// small batches, 1x1 kernels and the few channels of a first layer.

#include <omp.h>

#include <algorithm>

#include "caffe/kernels/common/workspace.hpp"
#include "caffe/kernels/convolution/cpu/algorithms.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/convolution/cpu/unfolded.cpp"
#include <hwy/foreach_target.h>

#include "caffe/kernels/convolution/cpu/canvas-inl.h"
#include "caffe/kernels/gemm/cpu/products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

using namespace products;

constexpr int kStrip = 64;
constexpr size_t kBandFloats = 64 << 10;

// A band is a run of strips whose input rows are padded together.
class Unfolder {
 public:
  explicit Unfolder(const ConvolutionShape& shape)
      : shape_(shape),
        pixels_(shape.output_pixels()),
        output_width_(shape.x.output()),
        padded_width_(shape.x.input + 2 * shape.x.pad),
        halo_rows_(shape.y.extent() - 1),
        pointwise_(shape.taps() == 1 && shape.y.pad == 0 && shape.x.pad == 0) {
    const size_t strips = CeilDiv(pixels_, kStrip);
    const size_t for_cache = CeilDiv(pixels_ * shape.in_channels, kBandFloats);
    const size_t for_threads = CeilDiv(omp_get_max_threads(), shape.batch);
    band_pixels_ = kStrip * CeilDiv(strips, std::max(for_cache, for_threads));
    bands_ = CeilDiv(pixels_, band_pixels_);
    if (pointwise_) return;
    const size_t rows = CeilDiv(band_pixels_, output_width_) + 1 + halo_rows_;
    // An odd number of lines spreads the channels over the cache's sets.
    plane_size_ = RoundUp(rows * padded_width_, kCacheLineFloats) | kCacheLineFloats;
  }

  int depth() const { return shape_.in_channels * shape_.taps(); }
  int bands() const { return bands_; }
  // With room for one more row of windows, and for vectors that run over the end.
  size_t scratch_size() const { return padded_size() + (depth() + 2) * size_t(kStrip); }
  float* windows(float* scratch) const { return scratch + padded_size(); }

  // Calls visit(first pixel, pixel count, input to prefetch) once windows(scratch) holds the
  // strip's windows, depth() by kStrip.
  template <typename Visit>
  HWY_INLINE void ForEachStrip(const float* image, int band, float* scratch, Visit visit) const {
    const size_t begin = band * band_pixels_, end = std::min(pixels_, begin + band_pixels_);
    const int first_row = begin / output_width_;
    if (!pointwise_) Pad(image, first_row, (end - 1) / output_width_ + 1 + halo_rows_, scratch);
    for (size_t pixel = begin; pixel < end; pixel += kStrip) {
      const int count = std::min<size_t>(kStrip, end - pixel);
      if (pointwise_) {
        CopyStrip(image + pixel, count, windows(scratch));
        visit(pixel, count, NextStrip(image, shape_.in_channels, pixel));
      } else {
        Unfold(scratch, pixel - size_t(first_row) * output_width_, count, windows(scratch));
        visit(pixel, count, Upcoming{});
      }
    }
  }

  // After an image's last strip comes the first of the next image.
  Upcoming NextStrip(const float* image, size_t channels, size_t pixel) const {
    const size_t next = pixel + kStrip < pixels_ ? pixel + kStrip : channels * pixels_;
    return {image + next, channels, kStrip, pixels_};
  }

  // Padding stays zero and stray lanes stay harmless if this is done once.
  void Clear(float* scratch) const { std::fill_n(scratch, padded_size(), 0.0f); }

 private:
  size_t padded_size() const { return shape_.in_channels * plane_size_ + kCacheLineFloats; }

  HWY_NOINLINE void CopyStrip(const float* from, int count, float* windows) const {
    const size_t pixels = pixels_;
    for (int c = shape_.in_channels; c > 0; --c, from += pixels, windows += kStrip) {
      ForEachVector(0, count, [=](size_t at, size_t lanes) HWY_ATTR {
        Store(LoadFirst(from + at, lanes), windows + at);
      });
    }
  }

  HWY_NOINLINE void Pad(const float* image, int begin, int end, float* padded) const {
    const ConvolutionAxis y = shape_.y, x = shape_.x;
    const size_t width = padded_width_;
    const int first = std::clamp(y.pad, begin, end), last = std::clamp(y.pad + y.input, first, end);
    for (int c = 0; c < shape_.in_channels; ++c) {
      const float* from = image + c * shape_.input_pixels() + ptrdiff_t(first - y.pad) * x.input;
      float* to = std::fill_n(padded + c * plane_size_, (first - begin) * width, 0.0f);
      std::fill_n(to + (last - first) * width, (end - last) * width, 0.0f);
      const int runs = x.pad ? last - first : 1;
      const size_t run = x.pad ? x.input : (last - first) * width;
      for (int i = 0; i < runs; ++i, from += run, to += width) {
        ForEachVector(0, run, [=](size_t at, size_t count) HWY_ATTR {
          StoreFirst(LoadFirst(from + at, count), to + x.pad + at, count);
        });
      }
    }
  }

  // Whole vectors are copied, in order: each overwrites what the one before ran over.
  HWY_NOINLINE void Unfold(const float* padded, size_t pixel, int count, float* windows) const {
    int sources[kStrip], targets[kStrip], copies = 0;
    for (int done = 0; done < count; ++copies) {
      const int y = (pixel + done) / output_width_, x = (pixel + done) % output_width_;
      sources[copies] = y * padded_width_ + x;
      targets[copies] = done;
      done += padded_width_ == output_width_ ? kLanes : std::min(kLanes, output_width_ - x);
    }
    const ConvolutionShape shape = shape_;
    const size_t plane_size = plane_size_, row_step = size_t(shape.y.dilation) * padded_width_;
    for (int c = 0; c < shape.in_channels; ++c) {
      for (int y = 0; y < shape.y.kernel; ++y) {
        for (int x = 0; x < shape.x.kernel; ++x, windows += kStrip) {
          const float* tap = padded + c * plane_size + y * row_step + x * shape.x.dilation;
          for (int i = 0; i < copies; ++i) Store(Load(tap + sources[i]), windows + targets[i]);
        }
      }
    }
  }

  const ConvolutionShape shape_;
  const size_t pixels_;
  const int output_width_, padded_width_, halo_rows_;
  const bool pointwise_;  // Then the windows are the input's own pixels.
  size_t band_pixels_, plane_size_ = 0;
  int bands_;
};

// `scratches` has the unfolder's scratch_size() for each thread.
void Convolve(const ConvolutionShape& shape, const ConvolutionForwardArgs& args,
              const Unfolder& unfolder, float* scratches) {
  const int depth = unfolder.depth(), bands = unfolder.bands();
  const size_t pixels = shape.output_pixels();
  // Only an input too small to occupy the threads has its filters shared out as well.
  const int shares = CeilDiv(omp_get_max_threads(), size_t(shape.batch) * bands);
  const int share = RoundUp(CeilDiv(shape.out_channels, shares), kBlockRows);
#pragma omp parallel
  {
    float* scratch = scratches + omp_get_thread_num() * unfolder.scratch_size();
    unfolder.Clear(scratch);
#pragma omp for collapse(3) schedule(guided) nowait
    for (int image = 0; image < shape.batch; ++image) {
      for (int band = 0; band < bands; ++band) {
        for (int first = 0; first < shape.out_channels; first += share) {
          const int filters = std::min(share, shape.out_channels - first);
          float* output = args.output + image * shape.output_size() + first * pixels;
          const auto multiply = [&](size_t pixel, int count, Upcoming input) HWY_ATTR {
            Multiply(RealProduct{filters, count, depth, args.weights + size_t(first) * depth,
                                 size_t(depth), unfolder.windows(scratch), kStrip, output + pixel,
                                 pixels, false, args.bias ? args.bias + first : nullptr,
                                 args.scale ? args.scale + first : nullptr, args.slope},
                     input, unfolder.NextStrip(output, filters, pixel));
          };
          unfolder.ForEachStrip(args.input + image * shape.input_size(), band, scratch, multiply);
        }
      }
    }
  }
}

void UnfoldedForward(const ConvolutionShape& shape, const ConvolutionForwardArgs& args) {
  const Unfolder unfolder(shape);
  Convolve(shape, args, unfolder, Workspace(omp_get_max_threads() * unfolder.scratch_size()));
}

// It is the convolution of the output's gradient with the weights, transposed and mirrored.
void InputGradient(const ConvolutionShape& shape, const ConvolutionBackwardArgs& args) {
  const ConvolutionShape reversed = Reversed(shape);
  const Unfolder unfolder(reversed);
  const auto parts =
      WorkspaceParts(shape.weight_count(), omp_get_max_threads() * unfolder.scratch_size());
  const size_t taps = shape.taps();
  const size_t filters = shape.out_channels, channels = shape.in_channels;
  float* const flipped = parts[0];
  // In squares, so that the lines on both sides are used whole.
  constexpr size_t kSide = kCacheLineFloats;
#pragma omp parallel for collapse(2) \
    schedule(static) if (shape.weight_count() >= kParallelFloats / 4)
  for (size_t first = 0; first < channels; first += kSide) {
    for (size_t top = 0; top < filters; top += kSide) {
      for (size_t c = first; c < std::min(first + kSide, channels); ++c) {
        for (size_t o = top; o < std::min(top + kSide, filters); ++o) {
          const float* kernel = args.weights + (o * channels + c) * taps;
          std::reverse_copy(kernel, kernel + taps, flipped + (c * filters + o) * taps);
        }
      }
    }
  }
  Convolve(reversed, {args.output_diff, parts[0], nullptr, args.input_diff}, unfolder, parts[1]);
}

// Each thread sums its share of the batch, transposed. A last row of windows that holds ones
// yields the gradient of the bias.
void WeightGradient(const ConvolutionShape& shape, const ConvolutionBackwardArgs& args) {
  const Unfolder unfolder(shape);
  const int depth = unfolder.depth(), bands = unfolder.bands(), channels = shape.out_channels;
  // An odd number of lines spreads the rows over the cache's sets.
  const size_t width = RoundUp(channels, kCacheLineFloats) | kCacheLineFloats,
               pixels = shape.output_pixels();
  const size_t sums_size = (depth + 1) * width;
  const size_t thread_size = sums_size + kStrip * width + unfolder.scratch_size();
  float* workspace = Workspace(omp_get_max_threads() * thread_size);
#pragma omp parallel
  {
    float* sums = workspace + omp_get_thread_num() * thread_size;
    float* diffs = std::fill_n(sums, sums_size, 0.0f);
    float* scratch = diffs + kStrip * width;
    float* windows = unfolder.windows(scratch);
    unfolder.Clear(scratch);
#pragma omp for collapse(2) schedule(static)
    for (int image = 0; image < shape.batch; ++image) {
      for (int band = 0; band < bands; ++band) {
        const float* output_diff = args.output_diff + image * shape.output_size();
        const auto multiply = [&](size_t pixel, int count, Upcoming input) HWY_ATTR {
          std::fill_n(windows + size_t(depth) * kStrip, kStrip, 1.0f);
          TransposeToPadded(output_diff + pixel, pixels, channels, count, diffs, width);
          Multiply(RealProduct{depth + 1, int(RoundUp(channels, kLanes)), count, windows, kStrip,
                               diffs, width, sums, width, true, nullptr},
                   input, unfolder.NextStrip(output_diff, channels, pixel));
        };
        unfolder.ForEachStrip(args.input + image * shape.input_size(), band, scratch, multiply);
      }
    }
    const int threads = omp_get_num_threads();
#pragma omp for schedule(static) nowait
    for (int o = 0; o < channels; o += kLanes) {
      for (int thread = 0; thread < threads; ++thread) {
        float* part = workspace + thread * thread_size + o;
        const size_t taps = depth;
        canvases::ToPlanes<true>(part, width,
                                 {args.weight_diff + o * taps, taps, channels - o, taps, 1});
        if (!args.bias_diff) continue;
        StoreFirst(LoadFirst(args.bias_diff + o, channels - o) + Load(part + depth * width),
                   args.bias_diff + o, channels - o);
      }
    }
  }
}

void UnfoldedBackward(const ConvolutionShape& shape, const ConvolutionBackwardArgs& args) {
  if (args.weight_diff) WeightGradient(shape, args);
  if (args.input_diff) InputGradient(shape, args);
}

}  // namespace
}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(UnfoldedForward);
HWY_EXPORT(UnfoldedBackward);

const ConvolutionAlgorithm kUnfoldedConvolution = {
    "unfolded", [](auto& shape, auto& args) { HWY_DYNAMIC_DISPATCH(UnfoldedForward)(shape, args); },
    [](auto& shape, auto& args) { HWY_DYNAMIC_DISPATCH(UnfoldedBackward)(shape, args); }};

}  // namespace caffe::kernels
#endif
