// Stands in for the one CUB call that pooling.cu makes, so that it compiles as C++.
#ifndef SIMULATED_DEVICE_SEGMENTED_RADIX_SORT_CUH_
#define SIMULATED_DEVICE_SEGMENTED_RADIX_SORT_CUH_

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

using cudaStream_t = struct CUstream_st*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidValue };
inline const char* cudaGetErrorString(cudaError_t) { return "the wrong bits or stream"; }

namespace cub {

template <typename T>
struct DoubleBuffer {
  DoubleBuffer(T* current, T* alternate) : buffers{current, alternate} {}
  T* buffers[2];
  int selector = 0;
};

struct DeviceSegmentedRadixSort {
  template <typename Key>
  static cudaError_t SortPairs(void* scratch, size_t& scratch_bytes, DoubleBuffer<Key>& keys,
                               DoubleBuffer<int>& values, int entries, int segments,
                               const int* begins, const int* ends, int begin_bit, int end_bit,
                               cudaStream_t stream) {
    if (begin_bit != 0 || end_bit != 8 * sizeof(Key) || !stream) return cudaErrorInvalidValue;
    if (scratch == nullptr) {
      scratch_bytes = 256;
      return cudaSuccess;
    }
    std::memset(scratch, 0xFF, scratch_bytes);
    std::vector<int> order(entries);
    std::iota(order.begin(), order.end(), 0);
    for (int segment = 0; segment < segments; ++segment) {
      std::stable_sort(order.begin() + begins[segment], order.begin() + ends[segment],
                       [&](int a, int b) { return keys.buffers[0][a] < keys.buffers[0][b]; });
    }
    for (int i = 0; i < entries; ++i) {
      keys.buffers[1][i] = keys.buffers[0][order[i]];
      values.buffers[1][i] = values.buffers[0][order[i]];
    }
    keys.selector = values.selector = 1;
    return cudaSuccess;
  }
};

}  // namespace cub

#endif  // SIMULATED_DEVICE_SEGMENTED_RADIX_SORT_CUH_
