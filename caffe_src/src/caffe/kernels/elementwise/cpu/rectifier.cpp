#include "caffe/kernels/elementwise/rectifier.hpp"

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/elementwise/cpu/rectifier.cpp"
#include <hwy/foreach_target.h>

#include "caffe/kernels/common/cpu/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

using namespace floats;

void Relu(size_t size, float slope, const float* x, float* y) {
  ParallelForEachVector(size, [=](size_t i, size_t count) HWY_ATTR {
    StoreFirst(Rectified(LoadFirst(x + i, count), Splat(slope)), y + i, count);
  });
}

void ReluDiff(size_t size, float slope, const float* x, const float* dy, float* dx) {
  ParallelForEachVector(size, [=](size_t i, size_t count) HWY_ATTR {
    const Vector diff = LoadFirst(dy + i, count);
    StoreFirst(RectifiedDiff(LoadFirst(x + i, count), diff, Splat(slope)), dx + i, count);
  });
}

// A run is a plane with one slope or, after a dense layer, a sample with a slope for each value.
struct Runs {
  explicit Runs(const Prelu& prelu)
      : prelu(prelu),
        dense(prelu.pixels == 1 && !prelu.shared),
        count(dense ? prelu.batch : prelu.batch * prelu.channels),
        length(dense ? prelu.channels : prelu.pixels) {}

  // Calls visit(offset, count, slopes) for each vector of a run.
  template <typename Visit>
  HWY_INLINE void ForEachVectorOf(size_t run, Visit visit) const {
    const size_t begin = run * length;
    const Runs self = *this;
    const Vector slope = Splat(prelu.slopes[prelu.shared ? 0 : run % prelu.channels]);
    ForEachVector(0, length, [&](size_t i, size_t lanes) HWY_ATTR {
      visit(begin + i, lanes, self.dense ? LoadFirst(self.prelu.slopes + i, lanes) : slope);
    });
  }

  Prelu prelu;
  bool dense;
  size_t count, length;
};

void ParametricRelu(const Prelu& prelu, const float* x, float* y, float* saved_x) {
  const Runs runs(prelu);
#pragma omp parallel for schedule(static) if (runs.count * runs.length >= kParallelFloats)
  for (size_t run = 0; run < runs.count; ++run) {
    runs.ForEachVectorOf(run, [=](size_t i, size_t count, Vector slope) HWY_ATTR {
      const Vector value = LoadFirst(x + i, count);
      if (saved_x) StoreFirst(value, saved_x + i, count);
      StoreFirst(Rectified(value, slope), y + i, count);
    });
  }
}

// Each plane's share of the slope's gradient is kept apart, and summed in a fixed order.
void ParametricReluDiff(const Prelu& prelu, const float* x, const float* dy, float* dx,
                        float* slope_diff) {
  const Runs runs(prelu);
  const bool dense = runs.dense;
  float* shares = Workspace(prelu.batch * prelu.channels);
#pragma omp parallel for schedule(static) if (runs.count * runs.length >= kParallelFloats)
  for (size_t run = 0; run < runs.count; ++run) {
    Vector sum = Zeros();
    runs.ForEachVectorOf(run, [=, &sum](size_t i, size_t count, Vector slope) HWY_ATTR {
      const Vector value = LoadFirst(x + i, count), diff = LoadFirst(dy + i, count);
      const Vector share = hn::IfThenZeroElse(value > Zeros(), value * diff);
      if (dense) StoreFirst(share, shares + i, count);
      sum += share;
      if (dx) StoreFirst(RectifiedDiff(value, diff, slope), dx + i, count);
    });
    if (!dense) shares[run] = Sum(sum);
  }
  if (!slope_diff) return;
  for (int n = 0; n < prelu.batch; ++n, shares += prelu.channels) {
    if (prelu.shared) {
      *slope_diff += std::accumulate(shares, shares + prelu.channels, 0.0);
    } else {
      for (int c = 0; c < prelu.channels; ++c) slope_diff[c] += shares[c];
    }
  }
}

}  // namespace
}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(Relu);
HWY_EXPORT(ReluDiff);
HWY_EXPORT(ParametricRelu);
HWY_EXPORT(ParametricReluDiff);

void ReluForward(size_t count, float slope, const float* x, float* y) {
  HWY_DYNAMIC_DISPATCH(Relu)(count, slope, x, y);
}

void ReluBackward(size_t count, float slope, const float* x, const float* dy, float* dx) {
  HWY_DYNAMIC_DISPATCH(ReluDiff)(count, slope, x, dy, dx);
}

void PreluForward(const Prelu& prelu, const float* x, float* y, float* saved_x) {
  HWY_DYNAMIC_DISPATCH(ParametricRelu)(prelu, x, y, saved_x);
}

void PreluBackward(const Prelu& prelu, const float* x, const float* dy, float* dx,
                   float* slope_diff) {
  HWY_DYNAMIC_DISPATCH(ParametricReluDiff)(prelu, x, dy, dx, slope_diff);
}

}  // namespace caffe::kernels
#endif
