#if defined(CAFFE_KERNELS_COMMON_CPU_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_COMMON_CPU_TRANSPOSE_INL_H_
#undef CAFFE_KERNELS_COMMON_CPU_TRANSPOSE_INL_H_
#else
#define CAFFE_KERNELS_COMMON_CPU_TRANSPOSE_INL_H_
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {

// Transposes a square: there are as many vectors as each has lanes.
template <class V, int kSide>
HWY_INLINE void TransposeSquare([[maybe_unused]] V (&rows)[kSide]) {
#if HWY_TARGET != HWY_SCALAR
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::DFromV<V> d;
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
