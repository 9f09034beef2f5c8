#include <omp.h>

#include <stdexcept>

#include "caffe/kernels/common/runtime.hpp"

namespace caffe::kernels {

int Threads() { return omp_get_max_threads(); }

void SetThreads(int count) {
  constexpr int kMostThreads = 4096;
  if (count < 1 || count > kMostThreads) {
    throw std::invalid_argument("the thread count must be in [1, " + std::to_string(kMostThreads) +
                                "], not " + std::to_string(count));
  }
  omp_set_num_threads(count);
}

}  // namespace caffe::kernels
