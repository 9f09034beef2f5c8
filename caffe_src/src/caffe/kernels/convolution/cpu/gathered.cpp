// Convolution as one matrix product for several images, whose windows are gathered side by side.
// Small planes then still fill the vectors, and heavy weights are read once for all of them. The
// gathering is scalar, so it suits only layers that have many filters to spend on each window.

#include <algorithm>
#include <numeric>
#include <vector>

#include "caffe/kernels/common/workspace.hpp"
#include "caffe/kernels/convolution/cpu/algorithms.hpp"
#include "caffe/kernels/gemm/gemm.hpp"

namespace caffe::kernels {
namespace {

// Some images of the batch as matrices, with a column for each output pixel.
class Gatherer {
 public:
  explicit Gatherer(const ConvolutionShape& s)
      : shape_(s), pixels_(s.output_pixels()), depth_(s.in_channels * s.taps()) {
    constexpr size_t kColumns = 512;
    chunk_ = CeilDiv(s.batch, CeilDiv(s.batch, CeilDiv(kColumns, pixels_)));
    // An odd number of lines spreads the rows over the cache's sets.
    stride_ = RoundUp(chunk_ * pixels_, kCacheLineFloats) | kCacheLineFloats;
    for (int tap = 0; tap < s.taps(); ++tap) {
      const int top = tap / s.x.kernel * s.y.dilation - s.y.pad;
      const int left = tap % s.x.kernel * s.x.dilation - s.x.pad;
      int cell = tap * stride_;
      for (int row = 0, y = top; row < s.y.output(); ++row, y += s.y.stride) {
        for (int column = 0, x = left; column < s.x.output(); ++column, x += s.x.stride, ++cell) {
          const bool is_inside = y >= 0 && y < s.y.input && x >= 0 && x < s.x.input;
          if (is_inside) moves_.push_back({y * s.x.input + x, cell});
          if (!is_inside) padding_.push_back(cell);
        }
      }
    }
    const auto parts = WorkspaceParts(depth_ * stride_, s.out_channels * stride_);
    windows_ = parts[0], sums_ = parts[1];
  }

  void Forward(const ConvolutionForwardArgs& args) const {
    ForEachChunk([&](size_t first, int images, int columns) {
      // A single image of a 1x1 kernel is its own windows.
      GemmFactor windows = {args.input + first * shape_.input_size(), pixels_};
      if (images > 1 || !is_pointwise()) {
        Gather(windows.values, images);
        windows = {windows_, stride_};
      }
      StridedGemm(shape_.out_channels, columns, depth_, 1, {args.weights, depth_}, windows, 0,
                  sums_, stride_);
      float* output = args.output + first * shape_.output_size();
      ForEachFilter([&](int o, const float* row) {
        const float scale = args.scale ? args.scale[o] : 1, bias = args.bias ? args.bias[o] : 0;
        const float slope = args.slope;
        for (int image = 0; image < images; ++image, row += pixels_) {
          float* plane = output + image * shape_.output_size() + o * pixels_;
#pragma omp simd
          for (size_t i = 0; i < pixels_; ++i) {
            const float value = row[i] * scale + bias;
            plane[i] = std::max(value, 0.0f) + slope * std::min(value, 0.0f);
          }
        }
      });
    });
  }

  void Backward(const ConvolutionBackwardArgs& args) const {
    const int filters = shape_.out_channels;
    ForEachChunk([&](size_t first, int images, int columns) {
      const float* diff = args.output_diff + first * shape_.output_size();
      ForEachFilter([&](int o, float* row) {
        for (int image = 0; image < images; ++image) {
          std::copy_n(diff + image * shape_.output_size() + o * pixels_, pixels_,
                      row + image * pixels_);
        }
        if (args.bias_diff) args.bias_diff[o] += std::reduce(row, row + columns);
      });
      if (args.weight_diff) {
        Gather(args.input + first * shape_.input_size(), images);
        StridedGemm(filters, depth_, columns, 1, {sums_, stride_}, {windows_, stride_, true}, 1,
                    args.weight_diff, depth_);
      }
      if (!args.input_diff) return;
      StridedGemm(depth_, columns, filters, 1, {args.weights, depth_, true}, {sums_, stride_}, 0,
                  windows_, stride_);
      Scatter(args.input_diff + first * shape_.input_size(), images);
    });
  }

 private:
  // Offsets into a plane and into its windows.
  struct Move {
    int pixel, cell;
  };

  // Calls visit(first image, images, columns).
  template <typename Visit>
  void ForEachChunk(Visit visit) const {
    for (int first = 0; first < shape_.batch; first += chunk_) {
      const int images = std::min(chunk_, shape_.batch - first);
      visit(first, images, images * pixels_);
    }
  }

  // Calls visit(filter, its row of the sums).
  template <typename Visit>
  void ForEachFilter(Visit visit) const {
#pragma omp parallel for schedule(static)
    for (int o = 0; o < shape_.out_channels; ++o) visit(o, sums_ + o * stride_);
  }

  // Calls visit(a plane's offset in the input, its windows).
  template <typename Visit>
  void ForEachPlane(int images, Visit visit) const {
#pragma omp parallel for schedule(static)
    for (int c = 0; c < shape_.in_channels; ++c) {
      for (int image = 0; image < images; ++image) {
        visit(image * shape_.input_size() + c * shape_.input_pixels(),
              windows_ + c * shape_.taps() * stride_ + image * pixels_);
      }
    }
  }

  bool is_pointwise() const {
    return shape_.taps() == 1 && padding_.empty() && pixels_ == shape_.input_pixels();
  }

  void Gather(const float* input, int images) const {
    ForEachPlane(images, [&, copies = is_pointwise()](size_t offset, float* cells) {
      const float* plane = input + offset;
      if (copies) return void(std::copy_n(plane, pixels_, cells));
#pragma GCC unroll 4
      for (const Move move : moves_) cells[move.cell] = plane[move.pixel];
      for (const int cell : padding_) cells[cell] = 0;
    });
  }

  void Scatter(float* input_diff, int images) const {
    ForEachPlane(images, [&, copies = is_pointwise()](size_t offset, const float* cells) {
      float* plane = input_diff + offset;
      if (copies) return void(std::copy_n(cells, pixels_, plane));
      std::fill_n(plane, shape_.input_pixels(), 0.0f);
#pragma GCC unroll 4
      for (const Move move : moves_) plane[move.pixel] += cells[move.cell];
    });
  }

  const ConvolutionShape shape_;
  const size_t pixels_, depth_;
  int chunk_;
  size_t stride_;
  std::vector<Move> moves_;
  std::vector<int> padding_;
  float *windows_, *sums_;
};

}  // namespace

const ConvolutionAlgorithm kGatheredConvolution = {
    "gathered", [](auto& shape, auto& args) { Gatherer(shape).Forward(args); },
    [](auto& shape, auto& args) { Gatherer(shape).Backward(args); }};

}  // namespace caffe::kernels
