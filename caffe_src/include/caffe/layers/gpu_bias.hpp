// A layer's bias, with an optional ReLU, on its top on the GPU.
#ifndef CAFFE_LAYERS_GPU_BIAS_HPP_
#define CAFFE_LAYERS_GPU_BIAS_HPP_

#include "caffe/gpu/workspace.hpp"
#include "caffe/kernels/bias/bias.hpp"
#include "caffe/layer.hpp"

namespace caffe {

// The bias is the layer's second blob, if it has one.
template <typename Dtype>
void BiasForwardGpu(Layer<Dtype>& layer, const kernels::BiasedTop& shape, Blob<Dtype>* top) {
  const Dtype* bias = layer.blobs().size() > 1 ? layer.blobs()[1]->gpu_data() : nullptr;
  kernels::AddBiasGpu(shape, bias, top->mutable_gpu_data());
  CheckLaunches();
}

template <typename Dtype>
void BiasBackwardGpu(Layer<Dtype>& layer, const kernels::BiasedTop& shape, Blob<Dtype>* top) {
  Dtype* bias_diff = layer.param_propagate_down(1) ? layer.blobs()[1]->mutable_gpu_diff() : nullptr;
  kernels::BiasBackwardGpu(shape, shape.slope == 1 ? nullptr : top->gpu_data(),
                           top->mutable_gpu_diff(), bias_diff,
                           GpuWorkspace<Dtype>(kernels::BiasWorkspaceValuesGpu(shape)));
  CheckLaunches();
}

}  // namespace caffe

#endif  // CAFFE_LAYERS_GPU_BIAS_HPP_
