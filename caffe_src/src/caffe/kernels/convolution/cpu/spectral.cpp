// Convolution by tiles: in the frequency domain a tile costs one complex product per frequency
// and channel pair, 296 multiplications where a 5x5 kernel needs 1,600. The transform is
// orthogonal, so on even input the result is as accurate as a direct sum.
//
// Lanes hold channels. The batch passes in blocks that fit the cache, each in three parallel
// phases: transform, multiply, transform back. No sum is split between threads.

#include <omp.h>

#include <algorithm>

#include "caffe/kernels/common/workspace.hpp"
#include "caffe/kernels/convolution/cpu/algorithms.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/convolution/cpu/spectral.cpp"
#include <hwy/foreach_target.h>

#include "caffe/kernels/convolution/cpu/canvas-inl.h"
#include "caffe/kernels/convolution/cpu/fourier-inl.h"
#include "caffe/kernels/gemm/cpu/products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

using namespace canvases;
using namespace fourier;
using namespace products;

constexpr size_t kBlockBytes = 4 << 20;
constexpr size_t kMinBlockTiles = 48;
constexpr float kInverseScale = 1.0f / (kTile * kTile);

// For each frequency, a matrix of tiles by channels.
struct Spectra {
  Spectra(int tiles, int channels)
      : width(RoundUp(channels, kLanes)),
        // The spare line keeps a tile's frequencies out of each other's cache sets.
        frequency_stride(2 * width * tiles + kCacheLineFloats) {}

  size_t size() const { return kFrequencies * frequency_stride; }
  ComplexMatrix matrix(int frequency) const {
    return {values + frequency * frequency_stride, width};
  }
  Spectrum spectrum(int tile, int channel) const {
    return {values + 2 * width * tile + channel, frequency_stride, width};
  }

  size_t width, frequency_stride;
  float* values = nullptr;
};

// The input or the output side of the convolution.
struct Side {
  int channels, height, width, pad_y, pad_x;
  int tile_rows, tile_columns;  // Input tiles overlap; output tiles do not.

  size_t pixels() const { return size_t(height) * width; }
};

class SpectralConvolution {
 public:
  explicit SpectralConvolution(const ConvolutionShape& s)
      : shape_(s),
        y_(s.y),
        x_(s.x),
        in_{s.in_channels, s.y.input, s.x.input, s.y.pad, s.x.pad, kTile, kTile},
        out_{s.out_channels, s.y.output(), s.x.output(), 0, 0, y_.step, x_.step},
        image_tiles_(y_.tiles * x_.tiles),
        block_images_(BlockImages()),
        row_stride_(((x_.tiles - 1) * x_.step + kTile) * kLanes),
        canvas_size_(((y_.tiles - 1) * y_.step + kTile) * row_stride_),
        inputs_(block_images_ * image_tiles_, s.in_channels),
        outputs_(block_images_ * image_tiles_, s.out_channels),
        weights_(s.in_channels, s.out_channels),
        transposed_weights_(s.out_channels, s.in_channels) {}

  void Forward(const ConvolutionForwardArgs& args) {
    Allocate(true, false);
#pragma omp parallel
    {
      TransformWeights(args.weights, false);
      for (int first = 0; first < shape_.batch; first += block_images_) {
        const int images = std::min(block_images_, shape_.batch - first);
        TransformImages(in_, args.input + first * shape_.input_size(), images, inputs_);
#pragma omp barrier
#pragma omp for schedule(dynamic, 2)
        for (int f = 0; f < kFrequencies; ++f) {
          Multiply(ComplexProduct{images * image_tiles_, out_.channels, in_.channels,
                                  inputs_.matrix(f), false, weights_.matrix(f), outputs_.matrix(f),
                                  false});
        }
        RestoreImages(out_, outputs_, images, &args, args.output + first * shape_.output_size());
      }
    }
  }

  void Backward(const ConvolutionBackwardArgs& args) {
    Allocate(args.weight_diff, args.input_diff);
#pragma omp parallel
    {
      if (args.input_diff) TransformWeights(args.weights, true);
      for (int first = 0; first < shape_.batch; first += block_images_) {
        const int images = std::min(block_images_, shape_.batch - first);
        const size_t input_offset = first * shape_.input_size();
        TransformImages(out_, args.output_diff + first * shape_.output_size(), images, outputs_);
#pragma omp barrier
        if (args.weight_diff) {
          TransformImages(in_, args.input + input_offset, images, inputs_);
#pragma omp barrier
        }
#pragma omp for schedule(dynamic, 2)
        for (int f = 0; f < kFrequencies; ++f) {
          MultiplyGradients(args, f, images * image_tiles_, first > 0);
        }
        if (args.input_diff) {
          RestoreImages(in_, inputs_, images, nullptr, args.input_diff + input_offset);
        }
      }
      if (args.weight_diff) RestoreWeightDiff(args.weight_diff);
    }
  }

 private:
  int BlockImages() const {
    const size_t tile_bytes = kFrequencies * 2 * sizeof(float) * (in_.channels + out_.channels);
    // Every block passes over the weights' spectra, so it must not be small beside them.
    const size_t like_weights = in_.channels * out_.channels / (in_.channels + out_.channels);
    const size_t tiles = std::max({kBlockBytes / tile_bytes, kMinBlockTiles, like_weights});
    const size_t planes = CeilDiv(std::min(in_.channels, out_.channels), kLanes);
    const size_t most =
        std::max<size_t>(CeilDiv(tiles, image_tiles_), omp_get_max_threads() / planes);
    return CeilDiv(shape_.batch, CeilDiv(shape_.batch, most));
  }

  void Allocate(bool weights, bool transposed_weights) {
    const auto parts = WorkspaceParts(inputs_.size(), outputs_.size(), weights * weights_.size(),
                                      transposed_weights * transposed_weights_.size(),
                                      omp_get_max_threads() * canvas_size_);
    inputs_.values = parts[0];
    outputs_.values = parts[1];
    weights_.values = parts[2];
    transposed_weights_.values = parts[3];
    canvases_ = parts[4];
  }

  // A thread's copy of one padded plane, with a vector of channels at each pixel.
  float* FilledCanvas(Vector value) const {
    float* canvas = canvases_ + omp_get_thread_num() * canvas_size_;
    for (size_t i = 0, size = canvas_size_; i < size; i += kLanes) Store(value, canvas + i);
    return canvas;
  }

  Patch TilePatch(const Side& side, float* canvas, int tile) const {
    const int y = tile / x_.tiles * y_.step, x = tile % x_.tiles * x_.step;
    return {canvas + y * row_stride_ + x * kLanes, row_stride_, side.tile_rows, side.tile_columns};
  }

  static Planes PlanesOf(const Side& side, const float* data, int image, int c) {
    return Images{data, side.channels, side.height, side.width}.Rows(image, c, 0, side.height);
  }

  float* FirstCell(const Side& side, float* canvas) const {
    return canvas + side.pad_y * row_stride_ + side.pad_x * kLanes;
  }

  void TransformImages(const Side& side, const float* data, int images,
                       const Spectra& spectra) const {
    float* canvas = FilledCanvas(Zeros());
#pragma omp for collapse(2) schedule(guided) nowait
    for (int image = 0; image < images; ++image) {
      for (int c = 0; c < side.channels; c += kLanes) {
        ToCells(PlanesOf(side, data, image, c), FirstCell(side, canvas), row_stride_);
        for (int tile = 0; tile < image_tiles_; ++tile) {
          Transform(TilePatch(side, canvas, tile),
                    spectra.spectrum(image * image_tiles_ + tile, c));
        }
      }
    }
  }

  void RestoreImages(const Side& side, const Spectra& spectra, int images,
                     const ConvolutionForwardArgs* forward, float* data) const {
#pragma omp for collapse(2) schedule(guided) nowait
    for (int image = 0; image < images; ++image) {
      for (int c = 0; c < side.channels; c += kLanes) {
        const bool only_bias = forward && !forward->scale && forward->slope == 1;
        float* canvas =
            FilledCanvas(only_bias ? Finish(*forward, c, side.channels)(Zeros()) : Zeros());
        for (int tile = 0; tile < image_tiles_; ++tile) {
          AddInverse(spectra.spectrum(image * image_tiles_ + tile, c),
                     TilePatch(side, canvas, tile));
        }
        if (forward && !only_bias) FinishCanvas(Finish(*forward, c, side.channels), canvas);
        ToPlanes(FirstCell(side, canvas), row_stride_, PlanesOf(side, data, image, c));
      }
    }
  }

  void FinishCanvas(const Finish finish, float* canvas) const {
    for (int y = 0; y < out_.height; ++y) {
      float *cell = canvas + y * row_stride_, *end = cell + out_.width * kLanes;
      for (; cell < end; cell += kLanes) Store(finish(Load(cell)), cell);
    }
  }

  Patch KernelPatch(float* pixels) const {
    return {pixels, size_t(shape_.x.kernel) * kLanes, shape_.y.kernel, shape_.x.kernel};
  }

  // The forward pass multiplies by the conjugate, the backward pass by the spectrum itself.
  void TransformWeights(const float* weights, bool backward) const {
    const Spectra& spectra = backward ? transposed_weights_ : weights_;
    const int rows = (backward ? out_ : in_).channels, columns = (backward ? in_ : out_).channels;
    const size_t taps = shape_.taps(), filter = taps * in_.channels;
    const size_t row_step = backward ? filter : taps, column_step = backward ? taps : filter;
#pragma omp for schedule(guided) nowait
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; column += kLanes) {
        HWY_ALIGN float pixels[RoundUp(kTile * kTile, kLanes) * kLanes];
        const float* kernels = weights + row * row_step + column * column_step;
        for (size_t tap = 0; tap < taps; tap += kLanes) {
          Vector square[kLanes];
          LoadTransposed(kernels + tap, column_step, columns - column, taps - tap, square);
          CAFFE_UNROLLED for (int i = 0; i < kLanes; ++i) {
            Store(square[i] * Splat(kInverseScale), pixels + (tap + i) * kLanes);
          }
        }
        Spectrum spectrum = spectra.spectrum(row, column);
        spectrum.conjugate = backward;
        Transform(KernelPatch(pixels), spectrum);
      }
    }
  }

  // The input's gradient replaces its spectrum, and the weights' gradient takes their place.
  void MultiplyGradients(const ConvolutionBackwardArgs& args, int f, int tiles,
                         bool accumulate) const {
    const ComplexMatrix inputs = inputs_.matrix(f), diffs = outputs_.matrix(f);
    if (args.weight_diff) {
      Multiply(ComplexProduct{in_.channels, out_.channels, tiles, inputs, true, diffs,
                              weights_.matrix(f), accumulate});
    }
    if (args.input_diff) {
      Multiply(ComplexProduct{tiles, in_.channels, out_.channels, diffs, false,
                              transposed_weights_.matrix(f), inputs, false});
    }
    if (args.bias_diff && f == 0) {
      for (int c = 0; c < out_.channels; c += kLanes) {
        Vector sum = LoadFirst(args.bias_diff + c, out_.channels - c);
        for (int tile = 0; tile < tiles; ++tile) sum += outputs_.spectrum(tile, c).Get(0).re;
        StoreFirst(sum, args.bias_diff + c, out_.channels - c);
      }
    }
  }

  void RestoreWeightDiff(float* weight_diff) const {
    const int taps = shape_.taps();
#pragma omp for schedule(guided) nowait
    for (int c = 0; c < in_.channels; ++c) {
      for (int first = 0; first < out_.channels; first += kLanes) {
        HWY_ALIGN float pixels[kTile * kTile * kLanes];
        std::fill_n(pixels, taps * kLanes, 0.0f);
        AddInverse(weights_.spectrum(c, first), KernelPatch(pixels));
        for (int lane = 0; lane < std::min(kLanes, out_.channels - first); ++lane) {
          float* kernel = weight_diff + (size_t(first + lane) * in_.channels + c) * taps;
          for (int tap = 0; tap < taps; ++tap) {
            kernel[tap] += kInverseScale * pixels[tap * kLanes + lane];
          }
        }
      }
    }
  }

  const ConvolutionShape shape_;
  const FourierTiling y_, x_;
  const Side in_, out_;
  const int image_tiles_, block_images_;
  const size_t row_stride_, canvas_size_;
  Spectra inputs_, outputs_, weights_, transposed_weights_;
  float* canvases_ = nullptr;
};

void SpectralForward(const ConvolutionShape& shape, const ConvolutionForwardArgs& args) {
  SpectralConvolution(shape).Forward(args);
}

void SpectralBackward(const ConvolutionShape& shape, const ConvolutionBackwardArgs& args) {
  SpectralConvolution(shape).Backward(args);
}

}  // namespace
}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(SpectralForward);
HWY_EXPORT(SpectralBackward);

const ConvolutionAlgorithm kSpectralConvolution = {
    "spectral", [](auto& shape, auto& args) { HWY_DYNAMIC_DISPATCH(SpectralForward)(shape, args); },
    [](auto& shape, auto& args) { HWY_DYNAMIC_DISPATCH(SpectralBackward)(shape, args); },
    Spread{kFourierTile, 1024}};

}  // namespace caffe::kernels
#endif
