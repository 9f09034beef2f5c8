// Keep-or-drop decisions, 32 at a time, for Dropout and PerNodeDrop on both devices.
//
// Each decision compares a 17-bit draw with a threshold, at the price of 8 random bits. Seven
// Philox words hold one bit each of the 32 draws' top seven bits, and settle all but 1 in 128 of
// the comparisons. An eighth word holds three 10-bit remainders for those still tied; a fourth tie
// in one word (1 word in 9,000) shares the third's remainder.
//
// Stored models depend on this function through PerNodeDrop's fixed mask: it must never change.
#ifndef CAFFE_KERNELS_DROPOUT_MASK_HPP_
#define CAFFE_KERNELS_DROPOUT_MASK_HPP_

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "caffe/kernels/common/philox.hpp"

namespace caffe::kernels {

constexpr int kBitsPerWord = 32;
constexpr int kTopBits = 7;
constexpr int kRemainderBits = 10;
constexpr uint32_t kRemainderMask = (1u << kRemainderBits) - 1;

struct DropMask {
  DropMask(uint64_t key, double rate) : key(key), scale(1 / (1 - rate)) {
    const long draws = 1L << (kTopBits + kRemainderBits);
    const auto threshold = static_cast<uint32_t>(std::min(std::lround(rate * draws), draws - 1));
    remainder = threshold & kRemainderMask;
    for (int bit = 0; bit < kTopBits; ++bit) {
      keep_if_differs[bit] = (threshold >> (kRemainderBits + bit) & 1) ? 0 : ~0u;
    }
  }

  uint64_t key;
  double scale;
  uint32_t remainder;
  // A draw is above the threshold if the highest bit in which they differ is 0 in the threshold.
  uint32_t keep_if_differs[kTopBits];
};

// Where a draw belongs; with a call number, this is the Philox counter.
struct DrawSite {
  uint32_t column, group, sample;
};

CAFFE_HOST_DEVICE PhiloxWords DrawWords(uint64_t key, DrawSite site, uint32_t call) {
  return Philox(key, site.column | uint64_t{site.group} << 32, site.sample | uint64_t{call} << 32);
}

// A set bit keeps.
CAFFE_HOST_DEVICE uint32_t KeepBits(const DropMask& mask, DrawSite site) {
  const PhiloxWords calls[2] = {DrawWords(mask.key, site, 0), DrawWords(mask.key, site, 1)};
  uint32_t keep = 0, tied = ~0u;
  for (int bit = 0; bit < kTopBits; ++bit) {
    // Random bits read as "differs from the threshold" are as uniform as the draw itself.
    const uint32_t differs = calls[bit / 4].word[bit % 4];
    keep = (differs & mask.keep_if_differs[bit]) | (~differs & keep);
    tied &= ~differs;
  }
  for (int tie = 0; tie < 3; ++tie) {
    const uint32_t later = tie < 2 ? tied & (tied - 1) : 0;
    const uint32_t remainder = calls[1].word[3] >> (tie * kRemainderBits) & kRemainderMask;
    keep |= remainder >= mask.remainder ? tied ^ later : 0;
    tied = later;
  }
  return keep;
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_DROPOUT_MASK_HPP_
