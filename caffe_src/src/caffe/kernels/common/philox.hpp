// Philox4x32-7 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011): a key and a
// counter give four random words, so a draw depends on neither thread, SIMD target nor device.
#ifndef CAFFE_KERNELS_COMMON_PHILOX_HPP_
#define CAFFE_KERNELS_COMMON_PHILOX_HPP_

#include <cstdint>

#include "caffe/kernels/common/portable.hpp"

namespace caffe::kernels {

// Seven rounds are the fewest that pass BigCrush. Stored models depend on this through
// PerNodeDrop's fixed mask.
constexpr int kPhiloxRounds = 7;
constexpr uint32_t kPhiloxMultiplier0 = 0xD2511F53u;
constexpr uint32_t kPhiloxMultiplier1 = 0xCD9E8D57u;
constexpr uint32_t kPhiloxKeyStep0 = 0x9E3779B9u;
constexpr uint32_t kPhiloxKeyStep1 = 0xBB67AE85u;

struct PhiloxWords {
  uint32_t word[4];
};

CAFFE_HOST_DEVICE uint32_t Low32(uint64_t value) { return static_cast<uint32_t>(value); }
CAFFE_HOST_DEVICE uint32_t High32(uint64_t value) { return static_cast<uint32_t>(value >> 32); }

// `counter` and `stream` are the low and high halves of Philox's 128-bit counter.
CAFFE_HOST_DEVICE PhiloxWords Philox(uint64_t key, uint64_t counter, uint64_t stream = 0) {
  uint32_t key0 = Low32(key), key1 = High32(key);
  PhiloxWords state = {{Low32(counter), High32(counter), Low32(stream), High32(stream)}};
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t product0 = uint64_t{kPhiloxMultiplier0} * state.word[0];
    const uint64_t product1 = uint64_t{kPhiloxMultiplier1} * state.word[2];
    state = {{High32(product1) ^ state.word[1] ^ key0, Low32(product1),
              High32(product0) ^ state.word[3] ^ key1, Low32(product0)}};
    key0 += kPhiloxKeyStep0;
    key1 += kPhiloxKeyStep1;
  }
  return state;
}

// Uniform in [0, 1), from the top 24 bits: exact in float and so the same in double.
CAFFE_HOST_DEVICE float UniformFromWord(uint32_t word) {
  return static_cast<float>(word >> 8) * 0x1p-24f;
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_COMMON_PHILOX_HPP_
