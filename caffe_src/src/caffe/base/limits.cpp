#include "caffe/base/limits.hpp"

#include <sys/sysinfo.h>

#include <algorithm>

#include "caffe/kernels/common/cgroups.hpp"

namespace caffe {

size_t MemoryLimit(const std::string& root) {
  struct sysinfo machine;
  CHECK_EQ(sysinfo(&machine), 0);
  const double memory = double(machine.totalram) * machine.mem_unit;
  return std::min(memory, kernels::MemoryQuota(root).value_or(memory)) +
         double(machine.totalswap) * machine.mem_unit;
}

void CheckFitsInMemory(size_t bytes) {
  // A GPU's allocator reports exhaustion by itself.
  if (Caffe::mode() == Caffe::GPU) return;
  static const size_t limit = MemoryLimit();
  if (bytes > limit) {
    LOG(FATAL) << "the net's blobs need " << (bytes >> 20) << " MiB, past the limit of "
               << (limit >> 20) << " MiB that is this machine's memory, or this container's";
  }
}

}  // namespace caffe
