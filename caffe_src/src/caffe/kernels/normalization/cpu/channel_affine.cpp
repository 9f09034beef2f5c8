// A task takes one large plane, or a run of small ones, through the whole batch, so that its second
// pass finds the values in the cache. Each column of that run has its own coefficients and sums,
// which fills the vectors at any plane size. No sum is split between threads.

#include "caffe/kernels/normalization/channel_affine.hpp"

#include <hwy/cache_control.h>
#include <omp.h>

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/normalization/cpu/channel_affine.cpp"
#include <hwy/foreach_target.h>

#include "caffe/kernels/common/cpu/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

using namespace floats;
using Measure = ChannelAffine::Measure;

constexpr size_t kColumns = 512, kStreamedFloats = 256 << 10;

struct Columns {
  HWY_INLINE Vector operator[](size_t i) const { return Load(values + i); }
  HWY_ALIGN float values[kColumns + kLanes];
};

class Task {
 public:
  // The channels that a task takes.
  static int Width(const ChannelAffine& a) {
    const size_t for_threads = CeilDiv(a.channels, omp_get_max_threads());
    return std::clamp<size_t>(kColumns / a.pixels, 1, for_threads);
  }

  Task(const ChannelAffine& affine, int first, int width)
      : a_(affine),
        first_(first),
        channels_(std::min(width, affine.channels - first)),
        length_(channels_ * affine.pixels),
        span_(std::min(affine.pixels, kColumns)) {}

  void Forward(const float* x, float* y, float* saved_x) const {
    if (a_.measure != Measure::kNothing) MeasureInput(x);
    Columns mean, factor, beta;
    ForwardCoefficients(mean, factor, beta);
    const float slope = a_.slope;
    // A copy too large for the cache goes past it, which saves reading the lines first.
    const bool stream = a_.pixels % kCacheLineFloats == 0 &&
                        Samples() * a_.channels >= kStreamedFloats &&
                        reinterpret_cast<uintptr_t>(saved_x) % sizeof(Vector) == 0;
    ForEachValue([=, &mean, &factor, &beta](size_t at, size_t ahead, size_t i,
                                            size_t count) HWY_ATTR {
      __builtin_prefetch(x + ahead);
      const Vector value = LoadFirst(x + at, count);
      if (saved_x)
        stream ? hn::Stream(value, kFloats, saved_x + at) : StoreFirst(value, saved_x + at, count);
      const Vector result = hn::MulAdd(value - mean[i], factor[i], beta[i]);
      StoreFirst(slope == 1 ? result : Rectified(result, Splat(slope)), y + at, count);
    });
    if (saved_x && stream) hwy::FlushStream();
  }

  void Backward(const float* x, const float* dy, const ChannelAffineDiffs diffs) const {
    Columns mean, factor, beta, sums = {}, products = {}, inner;
    ForwardCoefficients(mean, factor, beta);
    const float slope = a_.slope;
    // The gradient behind the ReLU, and the input less its mean.
    const auto read = [=, &mean, &factor, &beta](size_t at, size_t ahead, size_t i, size_t count,
                                                 Vector& centred) HWY_ATTR {
      __builtin_prefetch(x + ahead);
      __builtin_prefetch(dy + ahead);
      centred = LoadFirst(x + at, count) - mean[i];
      const Vector diff = LoadFirst(dy + at, count);
      return slope == 1
                 ? diff
                 : RectifiedDiff(hn::MulAdd(centred, factor[i], beta[i]), diff, Splat(slope));
    };
    const bool measured = a_.measure != Measure::kNothing;
    if (measured || diffs.gamma || diffs.beta) {
      ForEachValue([&](size_t at, size_t ahead, size_t i, size_t count) HWY_ATTR {
        Vector centred;
        const Vector diff = read(at, ahead, i, count, centred);
        Store(sums[i] + diff, sums.values + i);
        Store(hn::MulAdd(diff, centred, products[i]), products.values + i);
      });
    }
    // The sums' columns become what the mean and the variance take from each gradient.
    for (int k = 0, c = first_; k < channels_; ++k, ++c) {
      const double sum = Total(sums, k), product = Total(products, k);
      if (diffs.gamma) diffs.gamma[c] += product * a_.inverse[c];
      if (diffs.beta) diffs.beta[c] += sum;
      Spread(measured ? sum / Samples() : 0, k, sums);
      Spread(measured ? product / Samples() * a_.VarianceSlope(c) : 0, k, products);
      if (diffs.inner) Spread(diffs.inner_is_scaled ? a_.gamma[c] : 1, k, inner);
    }
    if (!diffs.x && !diffs.inner) return;
    ForEachValue([&](size_t at, size_t ahead, size_t i, size_t count) HWY_ATTR {
      Vector centred;
      const Vector diff = read(at, ahead, i, count, centred);
      if (diffs.inner) StoreFirst(diff * inner[i], diffs.inner + at, count);
      const Vector own = measured ? hn::NegMulAdd(centred, products[i], diff - sums[i]) : diff;
      if (diffs.x) StoreFirst(own * factor[i], diffs.x + at, count);
    });
  }

 private:
  double Samples() const { return double(a_.batch) * a_.pixels; }

  // Calls visit(offset, offset of a value needed soon, column, count) for each vector.
  template <typename Visit>
  HWY_INLINE void ForEachValue(Visit visit) const {
    const size_t length = length_, image = a_.channels * a_.pixels, end = a_.batch * image;
    for (size_t row = first_ * a_.pixels; row < end; row += image) {
      for (size_t start = 0; start < length; start += kColumns) {
        const size_t at = row + start,
                     ahead = start + kColumns < length ? at + kColumns : row + image;
        ForEachVector(0, std::min(kColumns, length - start),
                      [&](size_t i, size_t count) HWY_ATTR { visit(at + i, ahead + i, i, count); });
      }
    }
  }

  HWY_INLINE void Spread(float value, int k, Columns& columns) const {
    ForEachVector(0, span_, [&](size_t i, size_t count) HWY_ATTR {
      StoreFirst(Splat(value), columns.values + k * span_ + i, count);
    });
  }

  HWY_INLINE double Total(const float* values, size_t length) const {
    Vector sum = Zeros();
    ForEachVector(0, length,
                  [&](size_t i, size_t count) HWY_ATTR { sum += LoadFirst(values + i, count); });
    return Sum(sum);
  }
  HWY_INLINE double Total(const Columns& columns, int k) const {
    return Total(columns.values + k * span_, span_);
  }

  void ForwardCoefficients(Columns& mean, Columns& factor, Columns& beta) const {
    for (Columns* columns : {&mean, &factor, &beta})
      Store(Zeros(), columns->values + channels_ * span_);
    for (int k = 0, c = first_; k < channels_; ++k, ++c) {
      Spread(a_.mean[c], k, mean);
      Spread(a_.gamma[c] * a_.inverse[c], k, factor);
      Spread(a_.beta[c], k, beta);
    }
  }

  // In one pass, about the first image's mean. That keeps the squares small, and makes the mean of
  // equal values exact.
  void MeasureInput(const float* x) const {
    Columns guess = {}, sums = {}, squares = {};
    for (int k = 0; k < channels_; ++k) {
      Spread(Total(x + (first_ + k) * a_.pixels, a_.pixels) / a_.pixels, k, guess);
    }
    ForEachValue([&](size_t at, size_t ahead, size_t i, size_t count) HWY_ATTR {
      __builtin_prefetch(x + ahead);
      const Vector centred = LoadFirst(x + at, count) - LoadFirst(guess.values + i, count);
      Store(sums[i] + centred, sums.values + i);
      Store(hn::MulAdd(centred, centred, squares[i]), squares.values + i);
    });
    for (int k = 0, c = first_; k < channels_; ++k, ++c) {
      const double offset = Total(sums, k) / Samples();
      const double variance = std::max(Total(squares, k) / Samples() - offset * offset, 0.0);
      a_.SetMeasured(c, guess.values[k * span_] + offset, variance);
    }
  }

  const ChannelAffine& a_;
  const int first_, channels_;
  const size_t length_, span_;  // Of the task's run in one image, and of a channel's columns.
};

template <typename Work>
void ForEachTask(const ChannelAffine& affine, Work work) {
  const int width = Task::Width(affine);
  const bool parallel = affine.pixels * affine.batch * affine.channels >= kParallelFloats / 2;
#pragma omp parallel for schedule(guided) if (parallel)
  for (int first = 0; first < affine.channels; first += width) work(Task(affine, first, width));
}

void AffineForward(const ChannelAffine& affine, const float* x, float* y, float* saved_x) {
  ForEachTask(affine, [&](const Task& task) HWY_ATTR { task.Forward(x, y, saved_x); });
}

void AffineBackward(const ChannelAffine& affine, const float* x, const float* dy,
                    const ChannelAffineDiffs& diffs) {
  ForEachTask(affine, [&](const Task& task) HWY_ATTR { task.Backward(x, dy, diffs); });
}

}  // namespace
}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(AffineForward);
HWY_EXPORT(AffineBackward);

void ChannelAffineForward(const ChannelAffine& affine, const float* x, float* y, float* saved_x) {
  HWY_DYNAMIC_DISPATCH(AffineForward)(affine, x, y, saved_x);
}

void ChannelAffineBackward(const ChannelAffine& affine, const float* x, const float* dy,
                           const ChannelAffineDiffs& diffs) {
  HWY_DYNAMIC_DISPATCH(AffineBackward)(affine, x, dy, diffs);
}

}  // namespace caffe::kernels
#endif
