#ifndef CAFFE_LAYERS_CUDNN_CONV_LAYER_HPP_
#define CAFFE_LAYERS_CUDNN_CONV_LAYER_HPP_

#include <memory>
#include <vector>

#include "caffe/gpu/cudnn_plans.hpp"
#include "caffe/kernels/bias/bias.hpp"
#include "caffe/layers/conv_layer.hpp"

namespace caffe {

#ifdef USE_CUDNN

// `Base` is ConvolutionLayer or DeconvolutionLayer, whose code does what cuDNN cannot.
template <typename Dtype, class Base>
class CuDNNLayer : public Base {
 public:
  using Blobs = std::vector<Blob<Dtype>*>;

  explicit CuDNNLayer(const LayerParameter& param) : Base(param) {}

  // Together with an in-place ReLU of this slope on the tops; 1 is none. They return false, having
  // changed no gradient, where cuDNN has no engine.
  bool ForwardRectified(const Blobs& bottom, const Blobs& top, float slope);
  bool BackwardRectified(const Blobs& top, const std::vector<bool>& propagate_down,
                         const Blobs& bottom, float slope);

 protected:
  void Forward_gpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_gpu(const Blobs& top, const std::vector<bool>& propagate_down,
                    const Blobs& bottom) override;

 private:
  struct Call {
    std::shared_ptr<const cudnn::Plan> plan;
    cudnn::Arrays arrays;
  };

  bool Suits(const Blob<Dtype>& bottom, const Blob<Dtype>& top);
  Call Prepare(cudnn::Pass pass, const Dtype* bottom, const Dtype* weights, const Dtype* top);
  kernels::BiasedTop Biased(float slope) const;

  cudnn::Problem problem_ = {};
  int shapes_seen_ = 0;
};

template <typename Dtype>
using CuDNNConvolutionLayer = CuDNNLayer<Dtype, ConvolutionLayer<Dtype>>;

#endif  // USE_CUDNN

}  // namespace caffe

#endif  // CAFFE_LAYERS_CUDNN_CONV_LAYER_HPP_
