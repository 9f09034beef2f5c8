#ifndef CAFFE_DATA_SHUFFLED_ORDER_HPP_
#define CAFFE_DATA_SHUFFLED_ORDER_HPP_

#include <cstddef>
#include <cstdint>
#include <vector>

namespace caffe {

// A permutation of 0 to size - 1. Resumed runs depend on it, so it is a stored format.
std::vector<size_t> ShuffledOrder(size_t size, uint64_t seed, uint64_t epoch);

}  // namespace caffe

#endif  // CAFFE_DATA_SHUFFLED_ORDER_HPP_
