#ifndef CAFFE_KERNELS_COMMON_GPU_STREAM_HPP_
#define CAFFE_KERNELS_COMMON_GPU_STREAM_HPP_

namespace caffe::kernels {

// The cudaStream_t in which this thread queues its kernels. Caffe leaves it at the default stream.
inline void*& LaunchStream() {
  thread_local void* stream = nullptr;
  return stream;
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_COMMON_GPU_STREAM_HPP_
