// Loads and stores that touch no memory past the end of an array.
#if defined(CAFFE_KERNELS_COMMON_CPU_PARTIAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_COMMON_CPU_PARTIAL_INL_H_
#undef CAFFE_KERNELS_COMMON_CPU_PARTIAL_INL_H_
#else
#define CAFFE_KERNELS_COMMON_CPU_PARTIAL_INL_H_
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The first `count` lanes, the rest zero; `count` may exceed the vector's length.
template <class D>
HWY_INLINE hn::Vec<D> LoadUpTo(D d, const hn::TFromD<D>* from, int count) {
  if (HWY_LIKELY(count >= static_cast<int>(hn::Lanes(d)))) return hn::LoadU(d, from);
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_ALIGN hn::TFromD<D> padded[hn::MaxLanes(d)] = {};
  for (int lane = 0; lane < count; ++lane) padded[lane] = from[lane];
  return hn::Load(d, padded);
#else
  return hn::MaskedLoad(hn::FirstN(d, count), d, from);
#endif
}

template <class D>
HWY_INLINE void StoreUpTo(hn::Vec<D> values, D d, hn::TFromD<D>* to, int count) {
  if (HWY_LIKELY(count >= static_cast<int>(hn::Lanes(d)))) return hn::StoreU(values, d, to);
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_ALIGN hn::TFromD<D> lanes[hn::MaxLanes(d)];
  hn::Store(values, d, lanes);
  for (int lane = 0; lane < count; ++lane) to[lane] = lanes[lane];
#else
  hn::BlendedStore(values, hn::FirstN(d, count), d, to);
#endif
}

}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CAFFE_KERNELS_COMMON_CPU_PARTIAL_INL_H_
