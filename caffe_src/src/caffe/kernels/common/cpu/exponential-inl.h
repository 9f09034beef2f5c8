
#if defined(CAFFE_KERNELS_COMMON_CPU_EXPONENTIAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_COMMON_CPU_EXPONENTIAL_INL_H_
#undef CAFFE_KERNELS_COMMON_CPU_EXPONENTIAL_INL_H_
#else
#define CAFFE_KERNELS_COMMON_CPU_EXPONENTIAL_INL_H_
#endif

#include <hwy/contrib/math/math-inl.h>

#include "caffe/kernels/common/cpu/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE::floats {

// Highway's functions hold for a limited range; these take any x <= 0, and keep a NaN.
HWY_INLINE Vector DecayOf(Vector x) {
  const Vector decay = hn::IfThenZeroElse(x < Splat(-87), hn::Exp(kFloats, hn::Max(x, Splat(-87))));
  return hn::IfThenElse(x == x, decay, x);
}

HWY_INLINE Vector DecayLessOne(Vector x) {
  return hn::IfThenElse(x == x, hn::Expm1(kFloats, hn::Max(x, Splat(-87))), x);
}

}  // namespace caffe::kernels::HWY_NAMESPACE::floats
HWY_AFTER_NAMESPACE();

#endif
