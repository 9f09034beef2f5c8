// Stands in for the real launch.cuh, so that the .cu files compile as C++ and run on the host.
#ifndef CAFFE_KERNELS_LAUNCH_CUH_
#define CAFFE_KERNELS_LAUNCH_CUH_

#include <cstring>
#include <stdexcept>

#include "caffe/kernels/common/gpu/block_kernel.hpp"
#include "caffe/kernels/common/gpu/stream.hpp"

// Blocks and threads run one at a time. A result that changes with their order shows a race.
extern "C" {
[[gnu::weak]] int simulate_backwards = 0;
}

namespace caffe::kernels {

template <class Kernel>
struct SimulatedBlock {
  // Memory starts as NaNs, as it may on a device.
  explicit SimulatedBlock(int index) : index(index) {
    std::memset(&shared, 0xFF, sizeof(shared));
    std::memset(registers, 0xFF, sizeof(registers));
  }

  template <class Work>
  void Phase(Work work) {
    for (int turn = 0; turn < Kernel::kThreads; ++turn) {
      const int thread = simulate_backwards ? Kernel::kThreads - 1 - turn : turn;
      work(thread, registers[thread]);
    }
  }

  int index;
  typename Kernel::Shared shared;
  typename Kernel::Registers registers[Kernel::kThreads];
};

template <class Kernel>
void Launch(const Kernel& kernel) {
#ifndef SIMULATE_DEFAULT_STREAM
  if (!LaunchStream()) throw std::logic_error("a kernel ignored the caller's stream");
#endif
  const int blocks = static_cast<int>(kernel.Blocks());
  for (int turn = 0; turn < blocks; ++turn) {
    SimulatedBlock<Kernel> block(simulate_backwards ? blocks - 1 - turn : turn);
    kernel.Run(block);
  }
}

inline const char* TakeLaunchError() { return nullptr; }

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_LAUNCH_CUH_
