#include "caffe/kernels/common/aligned_memory.hpp"

#include <sys/mman.h>

#include <cstdlib>

namespace caffe::kernels {

void* AllocateAligned(size_t bytes) {
  constexpr size_t kCacheLine = 64;
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kCacheLine, bytes ? bytes : 1)) return nullptr;
  // Only a hint: large blobs are streamed through, and small pages would thrash the TLB.
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

}  // namespace caffe::kernels
