// kernels/common/philox.hpp with one counter in each lane. Include it after hwy/highway.h.
#if defined(CAFFE_KERNELS_COMMON_CPU_PHILOX_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_COMMON_CPU_PHILOX_INL_H_
#undef CAFFE_KERNELS_COMMON_CPU_PHILOX_INL_H_
#else
#define CAFFE_KERNELS_COMMON_CPU_PHILOX_INL_H_
#endif

#include <hwy/highway.h>

#include "caffe/kernels/common/philox.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// D is a tag of uint32_t lanes: two or more, except on HWY_SCALAR.
template <class D>
struct PhiloxVectors {
  hn::Vec<D> word[4];
};

// Replaces the four counter words of each lane by that counter's draw.
template <class D>
HWY_INLINE PhiloxVectors<D> PhiloxLanes(D d, uint64_t key, const PhiloxVectors<D>& counter) {
  PhiloxVectors<D> result;
#if HWY_TARGET == HWY_SCALAR
  const auto pair = [&](int low) {
    return hn::GetLane(counter.word[low]) | uint64_t{hn::GetLane(counter.word[low + 1])} << 32;
  };
  const PhiloxWords words = Philox(key, pair(0), pair(2));
  for (int i = 0; i < 4; ++i) result.word[i] = hn::Set(d, words.word[i]);
#else
  // The widening multiply reads even lanes only, so the odd lanes run as a second state, moved to
  // even places. Nothing reads the odd places until the two are merged.
  const hn::Repartition<uint64_t, D> wide;
  const auto down = [&](hn::Vec<D> v) HWY_ATTR { return hn::Shuffle2301(v); };
  PhiloxVectors<D> halves[2] = {counter, counter};
  for (auto& word : halves[1].word) word = down(word);
  uint32_t key0 = Low32(key), key1 = High32(key);
#pragma GCC unroll 7
  for (int round = 0; round < kPhiloxRounds; ++round) {
#pragma GCC unroll 2
    for (auto& half : halves) {
      auto& word = half.word;
      const auto product0 = hn::BitCast(d, hn::MulEven(word[0], hn::Set(d, kPhiloxMultiplier0)));
      const auto product1 = hn::BitCast(d, hn::MulEven(word[2], hn::Set(d, kPhiloxMultiplier1)));
      word[0] = hn::Xor3(down(product1), word[1], hn::Set(d, key0));
      word[2] = hn::Xor3(down(product0), word[3], hn::Set(d, key1));
      word[1] = product1;
      word[3] = product0;
    }
    key0 += kPhiloxKeyStep0;
    key1 += kPhiloxKeyStep1;
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const auto odd = hn::BitCast(d, hn::ShiftLeft<32>(hn::BitCast(wide, halves[1].word[i])));
    result.word[i] = hn::OddEven(odd, halves[0].word[i]);
  }
#endif
  return result;
}

// Lane i holds Philox(key, base + offsets[i], stream).
template <class D>
HWY_INLINE PhiloxVectors<D> PhiloxLanes(D d, uint64_t key, uint64_t base, hn::Vec<D> offsets,
                                        uint64_t stream = 0) {
  const auto low = hn::Add(hn::Set(d, Low32(base)), offsets);
  const auto minus_carry = hn::VecFromMask(d, hn::Lt(low, offsets));
  return PhiloxLanes(d, key,
                     PhiloxVectors<D>{{low, hn::Sub(hn::Set(d, High32(base)), minus_carry),
                                       hn::Set(d, Low32(stream)), hn::Set(d, High32(stream))}});
}

// UniformFromWord in each lane.
template <class D>
HWY_INLINE auto UniformFromWords(D, hn::Vec<D> words) {
  const hn::Rebind<float, D> floats;
  const auto top = hn::BitCast(hn::RebindToSigned<D>(), hn::ShiftRight<8>(words));
  return hn::Mul(hn::ConvertTo(floats, top), hn::Set(floats, 0x1p-24f));
}

}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CAFFE_KERNELS_COMMON_CPU_PHILOX_INL_H_
