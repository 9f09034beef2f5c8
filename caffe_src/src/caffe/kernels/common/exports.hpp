// The kernels' C interface, on plain buffers. rankcaffe.torch calls it through ctypes, so it is
// compiled against neither Python nor PyTorch. Its structs are mirrored in that package.
//
// Each function is built once for each device, as caffe_NAME_cpu and caffe_NAME_gpu: see
// exports.hpp in cpu/ and gpu/. It takes a queue first, and returns null or an error's message.
#ifndef CAFFE_KERNELS_COMMON_EXPORTS_HPP_
#define CAFFE_KERNELS_COMMON_EXPORTS_HPP_

#include <cstdint>
#include <exception>
#include <string>

namespace caffe::kernels {

// Where the work runs: the number of the CPU's threads, or a cudaStream_t.
using Queue = intptr_t;

// The message lasts until this thread's next error.
inline const char* KeptMessage(const char* message) {
  thread_local std::string kept;
  return (kept = message).c_str();
}

template <class Work>
const char* Guarded(Work work) {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return KeptMessage(error.what());
  }
}

// Gives a buffer its type.
template <class Value>
struct BuffersOf {
  using T = Value;
  T* operator()(void* buffer) const { return static_cast<T*>(buffer); }
};

// Calls work(BuffersOf<float or double>()).
template <class Work>
const char* Typed(bool is_double, Work work) {
  return Guarded([&] { is_double ? work(BuffersOf<double>()) : work(BuffersOf<float>()); });
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_COMMON_EXPORTS_HPP_
