#include "caffe/kernels/elementwise/sums.hpp"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/elementwise/cpu/sums.cpp"
#include <hwy/foreach_target.h>

#include "caffe/kernels/common/cpu/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

using namespace floats;

void SumTerms(size_t size, const std::vector<Term<const float*>>& terms, float slope, float* y) {
  const auto *first = terms.data(), *end = first + terms.size();
  ParallelForEachVector(size, [=](size_t i, size_t count) HWY_ATTR {
    Vector sum = Splat(first->factor) * LoadFirst(first->values + i, count);
    for (const auto* term = first + 1; term != end; ++term) {
      sum = hn::MulAdd(Splat(term->factor), LoadFirst(term->values + i, count), sum);
    }
    StoreFirst(slope == 1 ? sum : Rectified(sum, Splat(slope)), y + i, count);
  });
}

void ShareDiff(size_t size, const float* y, float slope, float* dy,
               const std::vector<Term<float*>>& diffs) {
  const auto *first = diffs.data(), *end = first + diffs.size();
  ParallelForEachVector(size, [=](size_t i, size_t count) HWY_ATTR {
    Vector diff = LoadFirst(dy + i, count);
    if (slope != 1) {
      diff = RectifiedDiff(LoadFirst(y + i, count), diff, Splat(slope));
      StoreFirst(diff, dy + i, count);
    }
    for (const auto* term = first; term != end; ++term) {
      StoreFirst(Splat(term->factor) * diff, term->values + i, count);
    }
  });
}

}  // namespace
}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(SumTerms);
HWY_EXPORT(ShareDiff);

void WeightedSum(size_t count, const std::vector<Term<const float*>>& terms, float slope,
                 float* y) {
  HWY_DYNAMIC_DISPATCH(SumTerms)(count, terms, slope, y);
}

void WeightedSumBackward(size_t count, const float* y, float slope, float* dy,
                         const std::vector<Term<float*>>& diffs) {
  HWY_DYNAMIC_DISPATCH(ShareDiff)(count, y, slope, dy, diffs);
}

void CopyRows(size_t rows, size_t length, const float* from, size_t from_stride, float* to,
              size_t to_stride) {
  constexpr size_t kPiece = kParallelFloats / 2;
#pragma omp parallel for collapse(2) schedule(static) if (rows * length >= kParallelFloats)
  for (size_t row = 0; row < rows; ++row) {
    for (size_t i = 0; i < length; i += kPiece) {
      std::memcpy(to + row * to_stride + i, from + row * from_stride + i,
                  std::min(kPiece, length - i) * sizeof(float));
    }
  }
}

}  // namespace caffe::kernels
#endif
