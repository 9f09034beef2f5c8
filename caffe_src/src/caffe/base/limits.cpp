#include "caffe/base/limits.hpp"

#include <sys/sysinfo.h>

namespace caffe {

void CheckFitsInMemory(size_t bytes) {
  struct sysinfo machine;
  // A GPU's allocator reports exhaustion by itself.
  if (Caffe::mode() == Caffe::GPU || sysinfo(&machine) != 0) return;
  const size_t limit = (machine.totalram + machine.totalswap) * machine.mem_unit;
  if (bytes > limit) {
    LOG(FATAL) << "the net's blobs need " << (bytes >> 20) << " MiB so far, past the limit of "
               << (limit >> 20) << " MiB that is this machine's memory";
  }
}

}  // namespace caffe
