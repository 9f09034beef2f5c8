#ifndef CAFFE_BASE_RNG_KEY_HPP_
#define CAFFE_BASE_RNG_KEY_HPP_

#include <cstdint>

#include "caffe/util/math_functions.hpp"

namespace caffe {

// Draws the key of one forward pass's counter-based draws from the host generator.
inline uint64_t caffe_rng_key() {
  const uint64_t high = caffe_rng_rand();
  return high << 32 | caffe_rng_rand();
}

}  // namespace caffe

#endif  // CAFFE_BASE_RNG_KEY_HPP_
