// kernels/dropout/mask.hpp with one column in each lane.
#if defined(CAFFE_KERNELS_DROPOUT_CPU_MASK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_DROPOUT_CPU_MASK_INL_H_
#undef CAFFE_KERNELS_DROPOUT_CPU_MASK_INL_H_
#else
#define CAFFE_KERNELS_DROPOUT_CPU_MASK_INL_H_
#endif

#include <hwy/highway.h>

#include "caffe/kernels/common/cpu/philox-inl.h"
#include "caffe/kernels/dropout/mask.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {

using WordTag = hn::CappedTag<uint32_t, 16>;
constexpr int kWordLanes = hn::MaxLanes(WordTag());

// Lane i holds DrawWords for column site.column + i.
HWY_INLINE PhiloxVectors<WordTag> DrawWordLanes(uint64_t key, DrawSite site, uint32_t call) {
  const WordTag d;
  const auto columns = hn::Add(hn::Set(d, site.column), hn::Iota(d, 0));
  return PhiloxLanes(
      d, key, {{columns, hn::Set(d, site.group), hn::Set(d, site.sample), hn::Set(d, call)}});
}

// Lane i holds KeepBits for column site.column + i.
HWY_INLINE hn::Vec<WordTag> KeepBitLanes(const DropMask& mask, DrawSite site) {
  const WordTag d;
  const hn::RebindToSigned<WordTag> signed_words;
  const PhiloxVectors<WordTag> calls[2] = {DrawWordLanes(mask.key, site, 0),
                                           DrawWordLanes(mask.key, site, 1)};
  auto keep = hn::Zero(d), tied = hn::Set(d, ~0u);
#pragma GCC unroll 7
  for (int bit = 0; bit < kTopBits; ++bit) {
    const auto differs = calls[bit / 4].word[bit % 4];
    keep = hn::OrAnd(hn::AndNot(differs, keep), differs, hn::Set(d, mask.keep_if_differs[bit]));
    tied = hn::AndNot(differs, tied);
  }
#pragma GCC unroll 3
  for (int tie = 0; tie < 3; ++tie) {
    const int shift = tie * kRemainderBits;
    const auto later = tie < 2 ? hn::And(tied, hn::Sub(tied, hn::Set(d, 1))) : hn::Zero(d);
    const auto remainder = hn::And(calls[1].word[3], hn::Set(d, kRemainderMask << shift));
    const auto below = hn::Lt(hn::BitCast(signed_words, remainder),
                              hn::Set(signed_words, static_cast<int32_t>(mask.remainder << shift)));
    keep = hn::Or(keep, hn::IfThenZeroElse(hn::RebindMask(d, below), hn::Xor(tied, later)));
    tied = later;
  }
  return keep;
}

// As many lanes of T as fit the vector that holds kWordLanes words.
template <class T>
using ValueTag = hn::CappedTag<T, 64 / sizeof(T)>;

// One stored word for each lane of D, widened to the lane's size.
template <class D>
HWY_INLINE auto LoadKeepBits(D, const uint32_t* words) {
  const auto loaded = hn::LoadU(hn::Rebind<uint32_t, D>(), words);
  if constexpr (sizeof(hn::TFromD<D>) == sizeof(uint32_t)) {
    return loaded;
  } else {
    return hn::PromoteTo(hn::RebindToUnsigned<D>(), loaded);
  }
}

template <class D>
HWY_INLINE auto SelectBit(D, int bit) {
  return hn::Set(hn::RebindToUnsigned<D>(), uint32_t{1} << bit);
}

template <class D, class Bits>
HWY_INLINE hn::Mask<D> IsKept(D d, Bits keep_bits, Bits selected) {
  return hn::RebindMask(d, hn::TestBit(keep_bits, selected));
}

}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CAFFE_KERNELS_DROPOUT_CPU_MASK_INL_H_
