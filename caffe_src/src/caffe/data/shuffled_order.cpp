#include "caffe/data/shuffled_order.hpp"

#include <numeric>
#include <random>
#include <utility>

namespace caffe {

// The standard fixes seed_seq and mt19937_64, but not std::shuffle or the distributions.
std::vector<size_t> ShuffledOrder(size_t size, uint64_t seed, uint64_t epoch) {
  std::seed_seq words{seed, seed >> 32, epoch, epoch >> 32};
  std::mt19937_64 generator(words);
  std::vector<size_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  for (size_t left = size; left > 1; --left) std::swap(order[left - 1], order[generator() % left]);
  return order;
}

}  // namespace caffe
