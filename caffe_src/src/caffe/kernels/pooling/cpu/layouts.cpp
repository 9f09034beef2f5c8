#include "caffe/kernels/pooling/cpu/layouts.hpp"

#include <algorithm>
#include <cstdint>

#include "caffe/kernels/common/workspace.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/pooling/cpu/layouts.cpp"
#include <hwy/foreach_target.h>
// Keep this order.
#include <hwy/highway.h>

#include "caffe/kernels/pooling/cpu/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace pooling {

template <typename T>
void TransposeOne(int64_t rows, int64_t cols, const T* from, T* to) {
  constexpr int kSide = kLanes<T>;
  if (std::min(rows, cols) < kSide) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t col = 0; col < cols; ++col) to[col * rows + row] = from[row * cols + col];
    }
    return;
  }
  // The last square of each axis overlaps the one before. The short axis is the inner loop.
  const ScalableTag<T> d;
  const int64_t outer = std::max(rows, cols), inner = std::min(rows, cols);
  for (int64_t along = 0; along < outer; along += kSide) {
    for (int64_t across = 0; across < inner; across += kSide) {
      const int64_t row = std::min(rows > cols ? along : across, rows - kSide);
      const int64_t col = std::min(rows > cols ? across : along, cols - kSide);
      Transpose<T>([&](int i) HWY_ATTR { return LoadU(d, from + (row + i) * cols + col); },
                   [&](int i, auto v) HWY_ATTR { StoreU(v, d, to + (col + i) * rows + row); });
    }
  }
}

template <typename T>
void TransposeAll(Matrices shape, const T* from, T* to) {
  const size_t each = static_cast<size_t>(shape.rows) * shape.cols;
#pragma omp parallel for schedule(static) if (each * shape.count > kParallelFloats)
  for (int i = 0; i < shape.count; ++i) {
    TransposeOne(shape.rows, shape.cols, from + i * each, to + i * each);
  }
}

}  // namespace pooling

void TransposeFloats(Matrices shape, const float* from, float* to) {
  pooling::TransposeAll(shape, from, to);
}

void TransposeDoubles(Matrices shape, const double* from, double* to) {
  pooling::TransposeAll(shape, from, to);
}

}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(TransposeFloats);
HWY_EXPORT(TransposeDoubles);

void TransposeEach(Matrices shape, const float* from, float* to) {
  HWY_DYNAMIC_DISPATCH(TransposeFloats)(shape, from, to);
}

void TransposeEach(Matrices shape, const double* from, double* to) {
  HWY_DYNAMIC_DISPATCH(TransposeDoubles)(shape, from, to);
}

}  // namespace caffe::kernels
#endif
