#ifndef CAFFE_GPU_WORKSPACE_HPP_
#define CAFFE_GPU_WORKSPACE_HPP_

#include <cstddef>

namespace caffe {

// Scratch memory on the current GPU, valid until this thread's next call. All layers share it.
void* GpuWorkspaceBytes(size_t bytes);

template <typename T>
T* GpuWorkspace(size_t count) {
  return static_cast<T*>(GpuWorkspaceBytes(count * sizeof(T)));
}

// The most that is worth asking for only to be faster. The net's later blobs need the rest.
size_t GpuWorkspaceLimit();

}  // namespace caffe

#endif  // CAFFE_GPU_WORKSPACE_HPP_
