#include "caffe/gpu/workspace.hpp"
#include "caffe/kernels/loss/loss.hpp"
#include "caffe/layers/hinge_loss_layer.hpp"
#include "caffe/layers/labels.hpp"

namespace caffe {

template <typename Dtype>
kernels::Hinge<Dtype> DescribeHinge(const LayerParameter& layer, const SoftTargets<Dtype>& targets,
                                    const vector<Blob<Dtype>*>& bottom) {
  return {bottom[0]->shape(0),
          bottom[0]->count(1),
          layer.hinge_loss_param().norm() == HingeLossParameter::L2,
          bottom[0]->gpu_data(),
          bottom[1]->gpu_data(),
          targets.gpu().class_weights};
}

template <typename Dtype>
void HingeLossLayer<Dtype>::Forward_gpu(const vector<Blob<Dtype>*>& bottom,
                                        const vector<Blob<Dtype>*>& top) {
  const int count = bottom[0]->count();
  CheckLabels(*bottom[1], bottom[0]->count(1));
  targets_.Reshape(this->layer_param_, bottom[0]->count(1));
  const auto hinge = DescribeHinge(this->layer_param_, targets_, bottom);
  Dtype* terms = GpuWorkspace<Dtype>(count + kernels::SumWorkspaceValuesGpu(count));
  kernels::HingeTermsGpu(hinge, terms);
  kernels::SumGpu(count, terms, Dtype(1) / hinge.batch, top[0]->mutable_gpu_data(), terms + count);
  CheckLaunches();
}

template <typename Dtype>
void HingeLossLayer<Dtype>::Backward_gpu(const vector<Blob<Dtype>*>& top,
                                         const vector<bool>& propagate_down,
                                         const vector<Blob<Dtype>*>& bottom) {
  if (propagate_down[1]) LOG(FATAL) << type() << " Layer cannot backpropagate to label inputs.";
  if (!propagate_down[0]) return;
  CheckLabels(*bottom[1], bottom[0]->count(1));  // They index the class weights.
  const auto hinge = DescribeHinge(this->layer_param_, targets_, bottom);
  kernels::HingeBackwardGpu(hinge, top[0]->cpu_diff()[0] / hinge.batch,
                            bottom[0]->mutable_gpu_diff());
  CheckLaunches();
}

INSTANTIATE_LAYER_GPU_FUNCS(HingeLossLayer);

}  // namespace caffe
