#if defined(CAFFE_KERNELS_COMMON_CPU_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_COMMON_CPU_TRANSPOSE_INL_H_
#undef CAFFE_KERNELS_COMMON_CPU_TRANSPOSE_INL_H_
#else
#define CAFFE_KERNELS_COMMON_CPU_TRANSPOSE_INL_H_
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
// Transposes the 4x4 squares that four vectors of 32-bit values hold in each of their 128-bit
// blocks.
template <class V>
HWY_INLINE void TransposeBlocks(V* rows) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::DFromV<V> d;
  const V a = hn::InterleaveLower(d, rows[0], rows[2]),
          b = hn::InterleaveUpper(d, rows[0], rows[2]);
  const V c = hn::InterleaveLower(d, rows[1], rows[3]),
          e = hn::InterleaveUpper(d, rows[1], rows[3]);
  rows[0] = hn::InterleaveLower(d, a, c);
  rows[1] = hn::InterleaveUpper(d, a, c);
  rows[2] = hn::InterleaveLower(d, b, e);
  rows[3] = hn::InterleaveUpper(d, b, e);
}
#endif

// Transposes a square: there are as many vectors as each has lanes.
template <class V, int kSide>
HWY_INLINE void TransposeSquare([[maybe_unused]] V (&rows)[kSide]) {
#if HWY_TARGET != HWY_SCALAR
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::DFromV<V> d;
  // AVX2 has no shuffle that picks from two whole vectors, so it crosses its halves only once.
  if constexpr (kSide == 8 && sizeof(hn::TFromD<decltype(d)>) == 4) {
    TransposeBlocks(rows);
    TransposeBlocks(rows + 4);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const V low = rows[i], high = rows[i + 4];
      rows[i] = hn::ConcatLowerLower(d, high, low);
      rows[i + 4] = hn::ConcatUpperUpper(d, high, low);
    }
    return;
  }
#pragma GCC unroll 4
  for (int done = 1; done < kSide; done *= 2) {
    V next[kSide];
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      next[i] = hn::ConcatEven(d, rows[2 * i + 1], rows[2 * i]);
      next[i + kSide / 2] = hn::ConcatOdd(d, rows[2 * i + 1], rows[2 * i]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) rows[i] = next[i];
  }
#endif
}

}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CAFFE_KERNELS_COMMON_CPU_TRANSPOSE_INL_H_
