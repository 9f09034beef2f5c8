// Between Caffe's planes and a canvas, where each pixel is one vector of channels.

#if defined(CAFFE_KERNELS_CONVOLUTION_CPU_CANVAS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_CONVOLUTION_CPU_CANVAS_INL_H_
#undef CAFFE_KERNELS_CONVOLUTION_CPU_CANVAS_INL_H_
#else
#define CAFFE_KERNELS_CONVOLUTION_CPU_CANVAS_INL_H_
#endif

#include "caffe/kernels/common/cpu/floats-inl.h"
#include "caffe/kernels/convolution/convolution.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE::canvases {

using namespace floats;

// The first `count` floats of up to kLanes planes, in rows of `width`.
struct Planes {
  const float* values;
  size_t stride;
  int channels;  // Any past kLanes are left alone; missing ones read as zero.
  size_t count, width;
};

// Makes square[i] the i-th column of the kLanes rows that row(r) points at.
template <typename Row>
HWY_INLINE void GatherSquare(Row row, Vector (&square)[kLanes]) {
#if HWY_TARGET == HWY_AVX2
  // Loading halves spares the shuffles that cross them.
  const hn::Half<decltype(kFloats)> half;
  CAFFE_UNROLLED for (int i = 0; i < 8; ++i) {
    const int r = i % 4, column = i / 4 * 4;
    square[i] = hn::Combine(kFloats, hn::LoadU(half, row(r + 4) + column),
                            hn::LoadU(half, row(r) + column));
  }
  TransposeBlocks(square);
  TransposeBlocks(square + 4);
#else
  CAFFE_UNROLLED for (int i = 0; i < kLanes; ++i) square[i] = Load(row(i));
  TransposeSquare(square);
#endif
}

// Calls visit(first pixel, pixel count, cell) for each square, where cell(i) is the place of its
// i-th pixel. Unless `exact`, the last square overlaps the one before it instead of being short.
template <typename Visit>
HWY_INLINE void ForEachSquare(const Planes& planes, float* cells, size_t row_stride, bool exact,
                              Visit visit) {
  const size_t width = planes.width, gap = row_stride - width * kLanes;
  float* cell = cells;
  for (size_t first = 0, x = 0; first < planes.count; first += kLanes) {
    if (first + kLanes > planes.count && first > 0 && !exact) {
      first = planes.count - kLanes;
      x = first % width;
      cell = cells + first / width * row_stride + x * kLanes;
    }
    if (x + kLanes <= width) {
      visit(first, kLanes, [cell](int i) { return cell + i * kLanes; });
      cell += kLanes * kLanes;
      if ((x += kLanes) == width) x = 0, cell += gap;
      continue;
    }
    float* places[kLanes];
    const int count = std::min<size_t>(kLanes, planes.count - first);
    CAFFE_UNROLLED for (int i = 0; i < kLanes; ++i) {
      places[i] = i < count ? cell : cells;
      cell += kLanes;
      if (++x == width) x = 0, cell += gap;
    }
    visit(first, count, [&places](int i) { return places[i]; });
  }
}

HWY_NOINLINE HWY_MAYBE_UNUSED static void ToCells(const Planes planes, float* cells,
                                                  size_t row_stride) {
  ForEachSquare(planes, cells, row_stride, false, [&](size_t first, int count, auto cell) HWY_ATTR {
    const float* from = planes.values + first;
    Vector square[kLanes];
    if (planes.channels >= kLanes && count == kLanes) {
      GatherSquare([&](int c) { return from + c * planes.stride; }, square);
    } else {
      LoadTransposed(from, planes.stride, planes.channels, count, square);
    }
    CAFFE_UNROLLED for (int i = 0; i < kLanes; ++i) {
      if (i < count) Store(square[i], cell(i));
    }
  });
}

template <bool kAdd = false>
HWY_NOINLINE static void ToPlanes(float* cells, size_t row_stride, const Planes planes) {
  ForEachSquare(planes, cells, row_stride, kAdd, [&](size_t first, int count, auto cell) HWY_ATTR {
    Vector square[kLanes];
    GatherSquare(cell, square);
    CAFFE_UNROLLED for (int c = 0; c < kLanes; ++c) {
      if (c >= planes.channels) break;
      float* to = const_cast<float*>(planes.values) + c * planes.stride + first;
      StoreFirst(kAdd ? LoadFirst(to, count) + square[c] : square[c], to, count);
    }
  });
}

// The input or the output images of a convolution, or their gradients.
struct Images {
  static Images Input(const ConvolutionShape& s, const float* values) {
    return {values, s.in_channels, s.y.input, s.x.input};
  }
  static Images Output(const ConvolutionShape& s, const float* values) {
    return {values, s.out_channels, s.y.output(), s.x.output()};
  }

  // From channel `c` on. The rows are cut to those that exist.
  Planes Rows(int image, int c, int first, int end) const {
    const size_t pixels = size_t(height) * width;
    first = std::clamp(first, 0, height), end = std::clamp(end, first, height);
    return {values + (size_t(image) * channels + c) * pixels + size_t(first) * width, pixels,
            channels - c, size_t(end - first) * width, size_t(width)};
  }

  const float* values;
  int channels, height, width;
};

// Rows of one group of channels, `left` cells in from the edge. The margins stay zero.
struct Canvas {
  Canvas(int rows, int columns, int left)
      : rows(rows), left(left), row_stride(size_t(columns) * kLanes) {}

  size_t size() const { return rows * row_stride; }
  float* At(int y, int x) const { return cells + y * row_stride + x * kLanes; }
  void Open(float* memory) { std::fill_n(cells = memory, size(), 0.0f); }

  // Row `first` of the image becomes the top row. Rows outside the image are zero.
  void Draw(const Images& images, int image, int c, int first, int end) const {
    const Planes planes = images.Rows(image, c, first, end);
    const int above = std::clamp(-first, 0, end - first), real = planes.count / planes.width;
    std::fill(At(0, 0), At(above, 0), 0.0f);
    ToCells(planes, At(above, left), row_stride);
    std::fill(At(above + real, 0), At(end - first, 0), 0.0f);
  }

  void Save(const Images& images, int image, int c, int first, int end) const {
    ToPlanes(At(0, left), row_stride, images.Rows(image, c, first, end));
  }

  int rows, left;
  size_t row_stride;
  float* cells = nullptr;
};

// What the sums of the channels from `c` on become.
class Finish {
 public:
  Finish(const ConvolutionForwardArgs& args, int c, int channels)
      : scale_(args.scale ? LoadFirst(args.scale + c, channels - c) : Splat(1)),
        bias_(args.bias ? LoadFirst(args.bias + c, channels - c) : Zeros()),
        slope_(args.slope) {}

  HWY_INLINE Vector operator()(Vector sums) const {
    const Vector value = hn::MulAdd(sums, scale_, bias_);
    return slope_ == 1 ? value : Rectified(value, Splat(slope_));
  }

 private:
  Vector scale_, bias_;
  float slope_;
};

}  // namespace caffe::kernels::HWY_NAMESPACE::canvases
HWY_AFTER_NAMESPACE();

#endif
