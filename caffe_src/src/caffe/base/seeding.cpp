#include "caffe/base/seeding.hpp"

#include <random>
#include <vector>

#include "caffe/util/rng.hpp"

namespace caffe {

uint64_t PeekSeed() {
  rng_t copy = *caffe_rng();
  const uint64_t high = copy() >> 2;
  return high << 32 | copy();
}

void SeedHostGenerator(const std::string& purpose, std::initializer_list<uint64_t> numbers) {
  std::vector<uint32_t> words;
  for (unsigned char letter : purpose) words.push_back(letter);
  for (uint64_t number : numbers) {
    words.push_back(number);
    words.push_back(number >> 32);
  }
  std::seed_seq sequence(words.begin(), words.end());
  caffe_rng()->seed(sequence);
}

}  // namespace caffe
