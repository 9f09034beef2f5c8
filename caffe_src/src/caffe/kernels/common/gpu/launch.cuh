// Runs a kernel of kernels/common/gpu/block_kernel.hpp in LaunchStream(). The caller checks for
// errors.
#ifndef CAFFE_KERNELS_LAUNCH_CUH_
#define CAFFE_KERNELS_LAUNCH_CUH_

#include "caffe/kernels/common/gpu/block_kernel.hpp"
#include "caffe/kernels/common/gpu/stream.hpp"

namespace caffe::kernels {

// Asking for this many blocks on a multiprocessor holds a thread to 128 registers, or to 168 where
// it needs them. Left alone, the compiler spends many more on addresses.
template <class Kernel>
constexpr int kResidentBlocks =
    (sizeof(typename Kernel::Registers) > 128 ? 384 : 512) / Kernel::kThreads;

template <class Kernel>
struct DeviceBlock {
  int index;
  typename Kernel::Shared& shared;
  typename Kernel::Registers& registers;

  template <class Work>
  CAFFE_HOST_DEVICE void Phase(Work work) {
#ifdef __CUDA_ARCH__
    work(static_cast<int>(threadIdx.x), registers);
    __syncthreads();
#endif
  }
};

// Lets a kernel index a table among its arguments without copying it for each thread.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
#define CAFFE_GRID_CONSTANT __grid_constant__
#else
#define CAFFE_GRID_CONSTANT
#endif

template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, kResidentBlocks<Kernel>)
    RunBlock(const CAFFE_GRID_CONSTANT Kernel kernel) {
  __shared__ typename Kernel::Shared shared;
  typename Kernel::Registers registers;
  DeviceBlock<Kernel> block = {static_cast<int>(blockIdx.x), shared, registers};
  kernel.Run(block);
}

template <class Kernel>
void Launch(const Kernel& kernel) {
  const auto blocks = static_cast<unsigned>(kernel.Blocks());
  const auto stream = static_cast<cudaStream_t>(LaunchStream());
  if (blocks > 0) RunBlock<<<blocks, Kernel::kThreads, 0, stream>>>(kernel);
}

// Null if this thread's launches since the last call were accepted.
inline const char* TakeLaunchError() {
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_LAUNCH_CUH_
