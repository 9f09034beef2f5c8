#include "caffe/layers/late_losses.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "caffe/gpu/event.hpp"
#include "caffe/kernels/elementwise/copies.hpp"
#include "caffe/util/math_functions.hpp"

namespace caffe {

template <typename Dtype>
thread_local LateLosses<Dtype>* LateLosses<Dtype>::current_ = nullptr;

template <typename Dtype>
LateLosses<Dtype>::LateLosses(const std::vector<shared_ptr<Blob<Dtype>>>& blobs)
    : blobs_(blobs), outer_(std::exchange(current_, this)) {}

template <typename Dtype>
LateLosses<Dtype>::~LateLosses() {
  current_ = outer_;
}

#ifdef CPU_ONLY

template <typename Dtype>
Dtype LateLosses<Dtype>::Total() const {
  return 0;
}

#else

// In GPU mode a blob's host memory is page-locked, so that a kernel can write to it.
template <typename Dtype>
struct LateLosses<Dtype>::Mailbox {
  Blob<Dtype> losses{vector<int>{64}};
  GpuEvent filled;

  static Mailbox& OfThisDevice() {
    thread_local std::map<int, Mailbox> by_device;
    int device;
    CUDA_CHECK(cudaGetDevice(&device));
    return by_device[device];
  }
};

template <typename Dtype>
bool LateLosses<Dtype>::Defer(const Blob<Dtype>& top) {
  Mailbox& mailbox = Mailbox::OfThisDevice();
  // A Python layer may run a net or a solver of its own.
  const auto is_top = [&](const auto& blob) { return blob.get() == &top; };
  if (outer_ || std::none_of(blobs_.begin(), blobs_.end(), is_top)) return false;
  if (top.count() != 1 || int(weights_.size()) == mailbox.losses.count()) return false;
  kernels::CopyGpu<Dtype>(
      {{1, top.gpu_data(), mailbox.losses.mutable_cpu_data() + weights_.size()}});
  CheckLaunches();
  mailbox.filled.Record();
  weights_.push_back(top.cpu_diff()[0]);
  return true;
}

template <typename Dtype>
Dtype LateLosses<Dtype>::Weighted(const Blob<Dtype>& top) {
  if (top.count() == 0) return 0;
  if (top.data()->head() != SyncedMemory::HEAD_AT_GPU) {
    return caffe_cpu_dot(top.count(), top.cpu_data(), top.cpu_diff());
  }
  if (current_ && current_->Defer(top)) return 0;
  Dtype loss = 0;
  caffe_gpu_dot(top.count(), top.gpu_data(), top.gpu_diff(), &loss);
  return loss;
}

template <typename Dtype>
Dtype LateLosses<Dtype>::Total() const {
  if (weights_.empty()) return 0;
  const Mailbox& mailbox = Mailbox::OfThisDevice();
  mailbox.filled.Wait();
  return std::inner_product(weights_.begin(), weights_.end(), mailbox.losses.cpu_data(), Dtype(0));
}

#endif

INSTANTIATE_CLASS(LateLosses);

}  // namespace caffe
