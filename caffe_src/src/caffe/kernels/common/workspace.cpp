#include "caffe/kernels/common/workspace.hpp"

#include <cstdlib>
#include <memory>
#include <new>

#include "caffe/kernels/common/aligned_memory.hpp"

namespace caffe::kernels {

float* Workspace(size_t floats) {
  constexpr size_t kStep = size_t{2} << 20;
  thread_local std::unique_ptr<void, decltype(&std::free)> memory(nullptr, std::free);
  thread_local size_t capacity = 0;
  const size_t bytes = RoundUp(floats * sizeof(float), kStep);
  if (bytes > capacity) {
    capacity = 0;
    memory.reset();
    memory.reset(AllocateAligned(bytes));
    if (!memory) throw std::bad_alloc();
    capacity = bytes;
  }
  return static_cast<float*>(memory.get());
}

}  // namespace caffe::kernels
