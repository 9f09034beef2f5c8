#ifndef CAFFE_LAYERS_POOLING_PASSES_HPP_
#define CAFFE_LAYERS_POOLING_PASSES_HPP_

#include <memory>
#include <optional>
#include <vector>

#include "caffe/blob.hpp"
#include "caffe/kernels/pooling/problem.hpp"
#include "caffe/proto/caffe.pb.h"

namespace caffe {

// Runs the pooling kernels on a PoolingLayer's blobs, and keeps what backward needs from forward.
template <typename Dtype>
class PoolingPasses {
 public:
  // Checks the fields' ranges.
  void SetUp(const PoolingParameter& param, Phase phase);
  void Reshape(const kernels::PoolGeometry& geometry);

  // A second top receives the index of each maximum within its plane, or -1.
  void Forward(Caffe::Brew device, const Blob<Dtype>& bottom, const std::vector<Blob<Dtype>*>& top);
  void Backward(Caffe::Brew device, const Blob<Dtype>& top, Blob<Dtype>* bottom);

 private:
  kernels::PoolProblem<Dtype> Problem(Caffe::Brew device) const;
  void ForwardCpu(const Blob<Dtype>& bottom, Blob<Dtype>* top, Blob<Dtype>* mask);
  void BackwardCpu(const Blob<Dtype>& top, Blob<Dtype>* bottom);
  void ForwardGpu(const Blob<Dtype>& bottom, Blob<Dtype>* top, Blob<Dtype>* mask);
  void BackwardGpu(const Blob<Dtype>& top, Blob<Dtype>* bottom);

  kernels::PoolOptions options_;
  kernels::PoolGeometry geometry_ = {};
  kernels::RankWeights<Dtype> weights_;
  int weights_cells_ = -1;
  std::unique_ptr<SyncedMemory> device_weights_, state_, workspace_;
  uint64_t key_ = 0;
  // Inference saves no state until a backward pass asks for it.
  bool keeps_state_ = true;
  // Each device has a state of its own kind. Empty if there is none for this shape.
  std::optional<Caffe::Brew> state_device_;
};

}  // namespace caffe

#endif  // CAFFE_LAYERS_POOLING_PASSES_HPP_
