#ifndef CAFFE_BASE_SEEDING_HPP_
#define CAFFE_BASE_SEEDING_HPP_

#include <cstdint>
#include <initializer_list>
#include <string>

namespace caffe {

// A 62-bit seed that follows from this thread's generator but does not advance it, so that a
// given random_seed still gives stock Caffe's initial weights.
uint64_t PeekSeed();

// Restarts this thread's host generator at a stream of its own for each (purpose, numbers).
// Resumed runs depend on this mapping, so it is a stored format.
void SeedHostGenerator(const std::string& purpose, std::initializer_list<uint64_t> numbers);

}  // namespace caffe

#endif  // CAFFE_BASE_SEEDING_HPP_
