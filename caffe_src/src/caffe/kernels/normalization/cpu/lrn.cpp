// Both regions are box sums over a small grid of vectors. Within a channel the grid is a plane and
// the lanes are planes; across channels it is one row of channels and the lanes are pixels.

#include "caffe/kernels/normalization/lrn.hpp"

#include <omp.h>

#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/normalization/cpu/lrn.cpp"
#include <hwy/foreach_target.h>
// This one must follow it.
#include <hwy/contrib/math/math-inl.h>

#include "caffe/kernels/common/cpu/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

using namespace floats;

// A window is the end of one block plus the start of the next (van Herk), so the cost does not
// depend on its size. A running sum would subtract, and so lose small values after a large one.
HWY_INLINE void WindowSums(const float* in, float* out, int length, size_t step, int radius) {
  const int size = 2 * radius + 1;
  for (int first = 0; first < length; first += size) {
    const int last = std::min(first + size, length) - 1;
    Vector sum = Zeros();
    for (int i = std::min(first + radius, length - 1); i > last - radius && i >= 0; --i) {
      sum += Load(in + i * step);
    }
    for (int i = last; i >= first; --i) {
      if (i >= radius) sum += Load(in + (i - radius) * step);
      Store(sum, out + i * step);
    }
    sum = Zeros();
    for (int i = first + 1; i <= last; ++i) {
      if (i + radius < length) sum += Load(in + (i + radius) * step);
      Store(Load(out + i * step) + sum, out + i * step);
    }
  }
}

HWY_NOINLINE Vector PowerOfAnything(Vector base, float exponent) {
  float lanes[kLanes];
  Store(base, lanes);
  for (float& lane : lanes) lane = std::pow(lane, exponent);
  return Load(lanes);
}

HWY_INLINE Vector InversePower(Vector base, float beta) {
  if (beta == 0.75f) {
    const Vector root = hn::Sqrt(base);
    return Splat(1) / (root * hn::Sqrt(root));
  }
  // Highway's logarithm is defined only for normal positive numbers, and Exp up to 104.
  const Vector logarithm = Splat(-beta) * hn::Log(kFloats, base);
  const auto normal = hn::And(base >= Splat(std::numeric_limits<float>::min()),
                              base <= Splat(std::numeric_limits<float>::max()));
  if (!hn::AllTrue(kFloats, hn::And(normal, logarithm < Splat(80)))) {
    return PowerOfAnything(base, -beta);
  }
  return hn::Exp(kFloats, logarithm);
}

// The cut of a blob into grids.
class Grids {
 public:
  explicit Grids(const Lrn& lrn)
      : within_(lrn.within_channel),
        rows_(within_ ? lrn.height : 1),
        columns_(within_ ? lrn.width : lrn.channels),
        radius_(std::min(lrn.size / 2, std::max(rows_, columns_))),
        pixels_(size_t(lrn.height) * lrn.width),
        planes_(size_t(lrn.batch) * lrn.channels),
        per_image_(CeilDiv(pixels_, kLanes)),
        count_(within_ ? CeilDiv(planes_, kLanes) : lrn.batch * per_image_) {}

  size_t size() const { return size_t(rows_) * columns_ * kLanes; }

  // Calls visit(grid, buffers) in parallel, with buffers of size() floats.
  template <size_t kBuffers, typename Visit>
  void ForEach(Visit visit) const {
    if (planes_ * pixels_ == 0) return;
    const size_t stride = RoundUp(size(), kLanes * kLanes) + 5 * kCacheLineFloats;
    const bool parallel = count_ >= 2 && 8 * count_ * size() >= kParallelFloats;
    float* workspace = Workspace(omp_get_max_threads() * kBuffers * stride);
#pragma omp parallel for schedule(guided) if (parallel)
    for (size_t grid = 0; grid < count_; ++grid) {
      std::array<float*, kBuffers> buffers;
      for (size_t i = 0; i < kBuffers; ++i) {
        buffers[i] = workspace + (omp_get_thread_num() * kBuffers + i) * stride;
      }
      visit(grid, buffers);
    }
  }

  HWY_NOINLINE void Read(const float* blob, size_t grid, float* cells) const {
    const auto [offset, lanes] = Locate(grid);
    if (within_) return TransposeToPadded(blob + offset, pixels_, lanes, pixels_, cells, kLanes);
    for (size_t c = 0, end = columns_, pixels = pixels_; c < end; ++c) {
      Store(LoadFirst(blob + offset + c * pixels, lanes), cells + c * kLanes);
    }
  }

  HWY_NOINLINE void Write(const float* cells, size_t grid, float* blob) const {
    const auto [offset, lanes] = Locate(grid);
    if (within_) return TransposeFromPadded(cells, kLanes, lanes, pixels_, blob + offset, pixels_);
    for (size_t c = 0, end = columns_, pixels = pixels_; c < end; ++c) {
      StoreFirst(Load(cells + c * kLanes), blob + offset + c * pixels, lanes);
    }
  }

  // Returns whichever of the two buffers holds the result.
  HWY_NOINLINE const float* BoxSums(float* cells, float* spare) const {
    const int rows = rows_, columns = columns_, radius = radius_;
    const size_t row = size_t(columns) * kLanes;
    for (int y = 0; y < rows; ++y) {
      WindowSums(cells + y * row, spare + y * row, columns, kLanes, radius);
    }
    if (rows == 1) return spare;
    for (size_t x = 0; x < row; x += kLanes) WindowSums(spare + x, cells + x, rows, row, radius);
    return cells;
  }

 private:
  // Where a grid starts, and how many of its lanes are real.
  std::pair<size_t, int> Locate(size_t grid) const {
    const size_t first = (within_ ? grid : grid % per_image_) * kLanes;
    if (within_) return {first * pixels_, std::min<size_t>(kLanes, planes_ - first)};
    return {grid / per_image_ * columns_ * pixels_ + first,
            std::min<size_t>(kLanes, pixels_ - first)};
  }

  const bool within_;
  const int rows_, columns_, radius_;
  const size_t pixels_, planes_, per_image_, count_;
};

const float* SumsOfSquares(const Grids& grids, const float* x, float* cells, float* spare) {
  for (size_t i = 0, size = grids.size(); i < size; i += kLanes) {
    Store(Load(x + i) * Load(x + i), cells + i);
  }
  return grids.BoxSums(cells, spare);
}

void Normalize(const Lrn lrn, const float* input, float* output) {
  const Grids grids(lrn);
  grids.ForEach<3>([=, &grids](size_t grid, const std::array<float*, 3>& buffers) HWY_ATTR {
    const auto [x, cells, spare] = buffers;
    const Vector scale = Splat(lrn.scale), shift = Splat(lrn.shift);
    const float beta = lrn.beta;
    grids.Read(input, grid, x);
    const float* sums = SumsOfSquares(grids, x, cells, spare);
    for (size_t i = 0, size = grids.size(); i < size; i += kLanes) {
      Store(Load(x + i) * InversePower(hn::MulAdd(scale, Load(sums + i), shift), beta), x + i);
    }
    grids.Write(x, grid, output);
  });
}

// With s the base of the power: dx = dy s^-beta - 2 scale beta x sum(dy x s^(-beta - 1)).
void NormalizeBackward(const Lrn lrn, const float* input, const float* output_diff,
                       float* input_diff) {
  const Grids grids(lrn);
  grids.ForEach<4>([=, &grids](size_t grid, const std::array<float*, 4>& buffers) HWY_ATTR {
    const auto [x, diff, cells, spare] = buffers;
    const Vector scale = Splat(lrn.scale), shift = Splat(lrn.shift);
    const float beta = lrn.beta;
    const size_t size = grids.size();
    grids.Read(input, grid, x);
    const float* sums = SumsOfSquares(grids, x, cells, spare);
    grids.Read(output_diff, grid, diff);
    for (size_t i = 0; i < size; i += kLanes) {
      const Vector base = hn::MulAdd(scale, Load(sums + i), shift);
      const Vector direct = Load(diff + i) * InversePower(base, beta);
      Store(direct, diff + i);
      Store(direct * Load(x + i) / base, cells + i);
    }
    sums = grids.BoxSums(cells, spare);
    const Vector factor = Splat(2 * lrn.scale * beta);
    for (size_t i = 0; i < size; i += kLanes) {
      Store(hn::NegMulAdd(factor * Load(x + i), Load(sums + i), Load(diff + i)), diff + i);
    }
    grids.Write(diff, grid, input_diff);
  });
}

}  // namespace
}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(Normalize);
HWY_EXPORT(NormalizeBackward);

void LrnForward(const Lrn& lrn, const float* x, float* y) {
  HWY_DYNAMIC_DISPATCH(Normalize)(lrn, x, y);
}

void LrnBackward(const Lrn& lrn, const float* x, const float* dy, float* dx) {
  HWY_DYNAMIC_DISPATCH(NormalizeBackward)(lrn, x, dy, dx);
}

}  // namespace caffe::kernels
#endif
