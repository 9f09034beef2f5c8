// Block kernels that pass once over flat arrays.
#ifndef CAFFE_KERNELS_COMMON_GPU_PASSES_HPP_
#define CAFFE_KERNELS_COMMON_GPU_PASSES_HPP_

#include <algorithm>
#include <vector>

#include "caffe/kernels/common/gpu/launch.cuh"

namespace caffe::kernels {

// Calls work.Write(i, work.Read(i)) for each i below work.count. A thread reads several values
// before it writes any, since a load cannot start before an earlier store that may alias it.
template <class Work>
struct Pass {
  static constexpr int kThreads = 256, kInFlight = 4, kValues = kThreads * kInFlight;
  struct Shared {};
  struct Registers {};

  Work work;

  int64_t Blocks() const { return CeilDiv(work.count, kValues); }

  static CAFFE_HOST_DEVICE void Visit(const Work& work, int block, int thread) {
    const int first = block * kValues + thread, left = work.count - first;
    decltype(work.Read(0)) values[kInFlight] = {};
    CAFFE_DEVICE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      if (i * kThreads < left) values[i] = work.Read(first + i * kThreads);
    }
    CAFFE_DEVICE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      if (i * kThreads < left) work.Write(first + i * kThreads, values[i]);
    }
  }

  template <class Block>
  CAFFE_HOST_DEVICE void Run(Block& block) const {
    block.Phase([&](int thread, Registers&) { Visit(work, block.index, thread); });
  }
};

// Several passes in one launch: as many as fit the 4 KiB of a kernel's arguments.
template <class Work>
struct Passes {
  static constexpr int kThreads = Pass<Work>::kThreads;
  static constexpr int kMost = 4000 / (sizeof(Work) + sizeof(int));
  struct Shared {};
  struct Registers {};

  Work works[kMost];
  int first_blocks[kMost + 1];
  int count;

  int64_t Blocks() const { return first_blocks[count]; }

  template <class Block>
  CAFFE_HOST_DEVICE void Run(Block& block) const {
    int low = 0;
    for (int high = count; high - low > 1;) {
      const int middle = (low + high) / 2;
      (block.index < first_blocks[middle] ? high : low) = middle;
    }
    block.Phase([&](int thread, Registers&) {
      Pass<Work>::Visit(works[low], block.index - first_blocks[low], thread);
    });
  }
};

template <class Work>
void LaunchPasses(const std::vector<Work>& works) {
  for (size_t next = 0; next < works.size();) {
    Passes<Work> kernel = {};
    for (int& i = kernel.count; i < kernel.kMost && next < works.size(); ++i, ++next) {
      kernel.works[i] = works[next];
      kernel.first_blocks[i + 1] = kernel.first_blocks[i] + Pass<Work>{works[next]}.Blocks();
    }
    Launch(kernel);
  }
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_COMMON_GPU_PASSES_HPP_
