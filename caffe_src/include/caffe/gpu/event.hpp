#ifndef CAFFE_GPU_EVENT_HPP_
#define CAFFE_GPU_EVENT_HPP_

#include "caffe/common.hpp"

namespace caffe {

#ifndef CPU_ONLY

// A point in the default stream. Until the first Record, it counts as reached.
class GpuEvent {
 public:
  GpuEvent() = default;
  ~GpuEvent() {
    if (event_) cudaEventDestroy(event_);
  }

  void Record() {
    if (!event_) CUDA_CHECK(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming));
    CUDA_CHECK(cudaEventRecord(event_, cudaStreamDefault));
  }

  bool Reached() const { return !event_ || cudaEventQuery(event_) == cudaSuccess; }

  void Wait() const {
    if (event_) CUDA_CHECK(cudaEventSynchronize(event_));
  }

 private:
  cudaEvent_t event_ = nullptr;

  DISABLE_COPY_AND_ASSIGN(GpuEvent);
};

#endif  // CPU_ONLY

}  // namespace caffe

#endif  // CAFFE_GPU_EVENT_HPP_
