#include "caffe/kernels/normalization/softmax.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/normalization/cpu/softmax.cpp"
#include <hwy/foreach_target.h>

#include "caffe/kernels/common/cpu/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

using namespace floats;

// A float sum of many terms would lose the small ones, so each run of this many is summed apart.
constexpr size_t kRun = 256;

// The classes of one position, which lie side by side.
void AlongRow(size_t channels, const float* x, float* y) {
  const auto real = [](size_t count) HWY_ATTR { return hn::FirstN(kFloats, count); };
  Vector largest = Splat(-INFINITY);
  ForEachVector(0, channels, [&](size_t c, size_t count) HWY_ATTR {
    largest = hn::IfThenElse(real(count), hn::Max(largest, LoadFirst(x + c, count)), largest);
  });
  largest = hn::MaxOfLanes(kFloats, largest);
  double total = 0;
  for (size_t first = 0; first < channels; first += kRun) {
    Vector sum = Zeros();
    ForEachVector(first, std::min(channels, first + kRun), [&](size_t c, size_t count) HWY_ATTR {
      const Vector decay =
          hn::IfThenElseZero(real(count), DecayOf(LoadFirst(x + c, count) - largest));
      StoreFirst(decay, y + c, count);
      sum += decay;
    });
    total += Sum(sum);
  }
  ForEachVector(0, channels, [&](size_t c, size_t count) HWY_ATTR {
    StoreFirst(LoadFirst(y + c, count) / Splat(total), y + c, count);
  });
}

// `count` positions, one in each lane.
void AcrossRows(size_t channels, size_t inner, size_t count, const float* x, float* y) {
  const size_t end = channels * inner;
  Vector largest = Splat(-INFINITY), total = Zeros();
  for (size_t c = 0; c < end; c += inner) largest = hn::Max(largest, LoadFirst(x + c, count));
  for (size_t first = 0; first < end; first += kRun * inner) {
    Vector sum = Zeros();
    for (size_t c = first; c < std::min(end, first + kRun * inner); c += inner) {
      const Vector decay = DecayOf(LoadFirst(x + c, count) - largest);
      StoreFirst(decay, y + c, count);
      sum += decay;
    }
    total += sum;
  }
  for (size_t c = 0; c < end; c += inner) StoreFirst(LoadFirst(y + c, count) / total, y + c, count);
}

void Softmax(size_t outer, size_t channels, size_t inner, const float* x, float* y) {
  const bool parallel = 4 * outer * channels * inner >= kParallelFloats;
#pragma omp parallel for collapse(2) schedule(static) if (parallel)
  for (size_t n = 0; n < outer; ++n) {
    for (size_t first = 0; first < inner; first += kLanes) {
      const size_t at = n * channels * inner + first;
      if (inner == 1) {
        AlongRow(channels, x + at, y + at);
      } else {
        AcrossRows(channels, inner, std::min<size_t>(kLanes, inner - first), x + at, y + at);
      }
    }
  }
}

}  // namespace
}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(Softmax);

void SoftmaxForward(size_t outer, size_t channels, size_t inner, const float* x, float* y) {
  HWY_DYNAMIC_DISPATCH(Softmax)(outer, channels, inner, x, y);
}

}  // namespace caffe::kernels
#endif
