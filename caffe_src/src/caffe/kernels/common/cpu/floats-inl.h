// Shorthand for kernels that work on whole vectors of floats.

#if defined(CAFFE_KERNELS_COMMON_CPU_FLOATS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_COMMON_CPU_FLOATS_INL_H_
#undef CAFFE_KERNELS_COMMON_CPU_FLOATS_INL_H_
#else
#define CAFFE_KERNELS_COMMON_CPU_FLOATS_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstddef>

#include "caffe/kernels/common/cpu/partial-inl.h"
#include "caffe/kernels/common/cpu/transpose-inl.h"
#include "caffe/kernels/common/workspace.hpp"

// Arrays of vectors stay in registers only if every index is a constant.
#define CAFFE_UNROLLED _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE::floats {

constexpr hn::ScalableTag<float> kFloats;
using Vector = hn::Vec<hn::ScalableTag<float>>;
constexpr int kLanes = hn::MaxLanes(kFloats);
constexpr int kRegisters = HWY_ARCH_X86 && kLanes < 16 ? 16 : 32;

HWY_INLINE Vector Splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector Zeros() { return hn::Zero(kFloats); }
HWY_INLINE Vector Load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void Store(Vector value, float* to) { hn::StoreU(value, kFloats, to); }
HWY_INLINE float Sum(Vector value) { return hn::GetLane(hn::SumOfLanes(kFloats, value)); }

// The first `count` floats, which may be more than a vector; the other lanes load as zero.
HWY_INLINE Vector LoadFirst(const float* from, int count) { return LoadUpTo(kFloats, from, count); }
HWY_INLINE void StoreFirst(Vector value, float* to, int count) {
  StoreUpTo(value, kFloats, to, count);
}

// Adding zero turns the -0 of a zero slope into 0. A NaN stays.
HWY_INLINE Vector Rectified(Vector x, Vector slope) {
  return hn::IfThenElse(x > Zeros(), x, hn::MulAdd(slope, x, Zeros()));
}

HWY_INLINE Vector RectifiedDiff(Vector x, Vector dy, Vector slope) {
  return hn::IfThenElse(x > Zeros(), dy, slope * dy);
}

// Calls visit(offset, count) for each vector of [begin, end); count is a constant but for the last.
template <typename Visit>
HWY_INLINE void ForEachVector(size_t begin, size_t end, Visit visit) {
  for (; begin + kLanes <= end; begin += kLanes) visit(begin, kLanes);
  if (begin < end) visit(begin, end - begin);
}

// The same for [0, size), on all threads once that pays.
template <typename Visit>
HWY_INLINE void ParallelForEachVector(size_t size, Visit visit) {
  constexpr size_t kChunk = 4096;
#pragma omp parallel for schedule(static) firstprivate(visit) if (size >= kParallelFloats)
  for (size_t begin = 0; begin < size; begin += kChunk) {
    ForEachVector(begin, std::min(size, begin + kChunk), visit);
  }
}

// Starts moving floats into the second-level cache.
HWY_INLINE void Prefetch(const float* from, size_t count) {
  for (size_t i = 0; i < count; i += kCacheLineFloats) __builtin_prefetch(from + i, 0, 2);
}

HWY_NOINLINE HWY_MAYBE_UNUSED static void LoadEdge(const float* matrix, size_t stride, int rows,
                                                   int columns, Vector* square) {
  for (int i = 0; i < kLanes; ++i) {
    square[i] = i < rows ? LoadFirst(matrix + i * stride, columns) : Zeros();
  }
}

// The columns of a matrix's top left square. What the matrix lacks of it is zero.
HWY_INLINE void LoadTransposed(const float* matrix, size_t stride, int rows, size_t columns,
                               Vector (&square)[kLanes]) {
  if (rows >= kLanes && columns >= kLanes) {
    CAFFE_UNROLLED for (int i = 0; i < kLanes; ++i) square[i] = Load(matrix + i * stride);
  } else {
    Vector edge[kLanes];
    LoadEdge(matrix, stride, rows, columns, edge);
    CAFFE_UNROLLED for (int i = 0; i < kLanes; ++i) square[i] = edge[i];
  }
  TransposeSquare(square);
}

// Writes whole squares: `to` needs room for both sizes rounded up to whole vectors.
HWY_NOINLINE HWY_MAYBE_UNUSED static void TransposeToPadded(const float* from, size_t from_stride,
                                                            int rows, size_t columns, float* to,
                                                            size_t to_stride) {
  for (int row = 0; row < rows; row += kLanes) {
    for (size_t column = 0; column < columns; column += kLanes) {
      Vector square[kLanes];
      LoadTransposed(from + row * from_stride + column, from_stride, rows - row, columns - column,
                     square);
      CAFFE_UNROLLED for (int i = 0; i < kLanes; ++i) {
        Store(square[i], to + (column + i) * to_stride + row);
      }
    }
  }
}

// The way back: reads whole squares, and writes only `rows` by `columns` floats.
HWY_NOINLINE HWY_MAYBE_UNUSED static void TransposeFromPadded(const float* from, size_t from_stride,
                                                              int rows, size_t columns, float* to,
                                                              size_t to_stride) {
  for (int row = 0; row < rows; row += kLanes) {
    for (size_t column = 0; column < columns; column += kLanes) {
      Vector square[kLanes];
      LoadTransposed(from + column * from_stride + row, from_stride, kLanes, kLanes, square);
      CAFFE_UNROLLED for (int i = 0; i < kLanes; ++i) {
        if (row + i < rows) {
          StoreFirst(square[i], to + (row + i) * to_stride + column, columns - column);
        }
      }
    }
  }
}

}  // namespace caffe::kernels::HWY_NAMESPACE::floats
HWY_AFTER_NAMESPACE();

#endif
