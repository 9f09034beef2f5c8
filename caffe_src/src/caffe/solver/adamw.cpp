#include "caffe/solver/adamw.hpp"

namespace caffe {

template <typename Dtype>
void AdamWSolver<Dtype>::CheckDecay() const {
  if (this->param_.regularization_type() != "L2") {
    LOG(FATAL) << "AdamW takes only the regularization_type L2";
  }
}

template <typename Dtype>
void AdamWSolver<Dtype>::ComputeUpdateValue(int param_id, Dtype rate) {
  AdamSolver<Dtype>::ComputeUpdateValue(param_id, rate);
  const Net<Dtype>& net = *this->net_;
  const Dtype shrink = rate * net.params_lr()[param_id] * this->param_.weight_decay() *
                       net.params_weight_decay()[param_id];
  if (shrink == 0) return;
  Blob<Dtype>& blob = *net.learnable_params()[param_id];
#ifndef CPU_ONLY
  if (Caffe::mode() == Caffe::GPU) {
    return caffe_gpu_axpy(blob.count(), shrink, blob.gpu_data(), blob.mutable_gpu_diff());
  }
#endif
  caffe_axpy(blob.count(), shrink, blob.cpu_data(), blob.mutable_cpu_diff());
}

INSTANTIATE_CLASS(AdamWSolver);
REGISTER_SOLVER_CLASS(AdamW);

}  // namespace caffe
