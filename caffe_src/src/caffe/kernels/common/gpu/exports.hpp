// The GPU's side of common/exports.hpp. Buffers are on the current device, and nothing waits for
// it.
#ifndef CAFFE_KERNELS_COMMON_GPU_EXPORTS_HPP_
#define CAFFE_KERNELS_COMMON_GPU_EXPORTS_HPP_

#include <utility>

#include "caffe/kernels/common/exports.hpp"
#include "caffe/kernels/common/gpu/launch.cuh"

#define CAFFE_EXPORT(name) extern "C" const char* caffe_##name##_gpu
#define CAFFE_ON_DEVICE(Kernel) Kernel##Gpu

namespace caffe::kernels::gpu_exports {

template <class Work>
const char* Run(Queue stream, bool is_double, Work work) {
  void* const before = std::exchange(LaunchStream(), reinterpret_cast<void*>(stream));
  const char* error = Typed(is_double, work);
  LaunchStream() = before;
  const char* launch_error = TakeLaunchError();
  return error ? error : launch_error;
}

}  // namespace caffe::kernels::gpu_exports

using caffe::kernels::gpu_exports::Run;

#endif  // CAFFE_KERNELS_COMMON_GPU_EXPORTS_HPP_
