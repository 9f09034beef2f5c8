#ifndef CPU_ONLY
#include "caffe/gpu/workspace.hpp"

#include <algorithm>
#include <map>
#include <memory>

#include "caffe/syncedmem.hpp"

namespace caffe {
namespace {

std::unique_ptr<SyncedMemory>& OfThisDevice() {
  thread_local std::map<int, std::unique_ptr<SyncedMemory>> by_device;
  int device;
  CUDA_CHECK(cudaGetDevice(&device));
  return by_device[device];
}

}  // namespace

void* GpuWorkspaceBytes(size_t bytes) {
  if (bytes == 0) return nullptr;
  auto& memory = OfThisDevice();
  if (!memory || memory->size() < bytes) {
    memory.reset();
    auto larger = std::make_unique<SyncedMemory>(bytes);
    larger->mutable_gpu_data();  // A size that does not fit must not be remembered.
    memory = std::move(larger);
  }
  return memory->mutable_gpu_data();
}

size_t GpuWorkspaceLimit() {
  size_t free = 0, total = 0;
  CUDA_CHECK(cudaMemGetInfo(&free, &total));
  const auto& memory = OfThisDevice();
  return std::max(free / 16, memory ? memory->size() : 0);
}

}  // namespace caffe
#endif  // CPU_ONLY
