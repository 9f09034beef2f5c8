// For code that is written once and runs where Caffe::mode() says.
#ifndef CAFFE_GPU_EITHER_DEVICE_HPP_
#define CAFFE_GPU_EITHER_DEVICE_HPP_

#include "caffe/blob.hpp"

// Calls Kernel or KernelGpu.
#ifdef CPU_ONLY
#define CAFFE_CALL_BY_MODE(Kernel, ...) Kernel(__VA_ARGS__)
#else
#define CAFFE_CALL_BY_MODE(Kernel, ...) \
  (OnGpu() ? (Kernel##Gpu(__VA_ARGS__), CheckLaunches()) : Kernel(__VA_ARGS__))
#endif

namespace caffe {

inline bool OnGpu() { return Caffe::mode() == Caffe::GPU; }

template <typename T>
const T* Data(const Blob<T>& blob) {
  return OnGpu() ? blob.gpu_data() : blob.cpu_data();
}
template <typename T>
const T* Diff(const Blob<T>& blob) {
  return OnGpu() ? blob.gpu_diff() : blob.cpu_diff();
}
template <typename T>
T* MutableData(Blob<T>& blob) {
  return OnGpu() ? blob.mutable_gpu_data() : blob.mutable_cpu_data();
}
template <typename T>
T* MutableDiff(Blob<T>& blob) {
  return OnGpu() ? blob.mutable_gpu_diff() : blob.mutable_cpu_diff();
}

}  // namespace caffe

#endif  // CAFFE_GPU_EITHER_DEVICE_HPP_
