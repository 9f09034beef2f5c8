// A deconvolution is the input gradient of the convolution from its top to its bottom.
#ifdef USE_CUDNN
#include "caffe/layers/cudnn_conv_layer.hpp"

#include "caffe/layers/cudnn_deconv_layer.hpp"
#include "caffe/layers/gpu_bias.hpp"

namespace caffe {

using cudnn::Pass;

template <typename Dtype, class Base>
bool CuDNNLayer<Dtype, Base>::Suits(const Blob<Dtype>& bottom, const Blob<Dtype>& top) {
  if (this->num_spatial_axes_ != 2 || bottom.count() == 0 || top.count() == 0) return false;
  const auto images = [axis = this->channel_axis_](const Blob<Dtype>& blob) {
    return std::array<int64_t, 4>{blob.count(0, axis), blob.shape(axis), blob.shape(axis + 1),
                                  blob.shape(axis + 2)};
  };
  const auto pair = [](const Blob<int>& values) {
    return std::array<int64_t, 2>{values.cpu_data()[0], values.cpu_data()[1]};
  };
  const bool reversed = this->reverse_dimensions();
  const auto x = images(reversed ? top : bottom);
  shapes_seen_ += x != problem_.x;
  problem_.x = x, problem_.y = images(reversed ? bottom : top);
  std::copy_n(this->blobs_[0]->shape().begin(), 4, problem_.w.begin());
  problem_.pad = pair(this->pad_), problem_.stride = pair(this->stride_);
  problem_.dilation = pair(this->dilation_);
  problem_.arithmetic = sizeof(Dtype) == sizeof(double)           ? cudnn::Arithmetic::kDouble
                        : this->layer_param_.precision() == MIXED ? cudnn::Arithmetic::kTf32
                                                                  : cudnn::Arithmetic::kFloat;
  // Caffe lets a strided kernel overhang an input that is too small for it.
  for (const int i : {0, 1}) {
    if (x[2 + i] + 2 * problem_.pad[i] <= problem_.dilation[i] * (problem_.w[2 + i] - 1))
      return false;
  }
  return true;
}

// `pass` is named as for a convolution.
template <typename Dtype, class Base>
auto CuDNNLayer<Dtype, Base>::Prepare(Pass pass, const Dtype* bottom, const Dtype* weights,
                                      const Dtype* top) -> Call {
  // A net whose every image has another size would spend its time on trials.
  constexpr int kMostTimedShapes = 4;
  cudnn::Arrays arrays = {bottom, weights, top};
  if (this->reverse_dimensions()) {
    std::swap(arrays.x, arrays.y);
    if (pass != Pass::kWeightDiff) pass = pass == Pass::kOutput ? Pass::kInputDiff : Pass::kOutput;
  }
  problem_.pass = pass;
  return {cudnn::FindPlan(problem_, arrays, shapes_seen_ <= kMostTimedShapes), arrays};
}

template <typename Dtype, class Base>
kernels::BiasedTop CuDNNLayer<Dtype, Base>::Biased(float slope) const {
  return {this->num_, this->num_output_, this->out_spatial_dim_, slope};
}

template <typename Dtype, class Base>
bool CuDNNLayer<Dtype, Base>::ForwardRectified(const Blobs& bottom, const Blobs& top, float slope) {
  if (!Suits(*bottom[0], *top[0])) return false;
  for (size_t i = 0; i < bottom.size(); ++i) {
    const Call call = Prepare(Pass::kOutput, bottom[i]->gpu_data(), this->blobs_[0]->gpu_data(),
                              top[i]->mutable_gpu_data());
    if (!call.plan) return false;
    cudnn::Run(*call.plan, call.arrays);
    BiasForwardGpu(*this, Biased(slope), top[i]);
  }
  return true;
}

template <typename Dtype, class Base>
bool CuDNNLayer<Dtype, Base>::BackwardRectified(const Blobs& top,
                                                const std::vector<bool>& propagate_down,
                                                const Blobs& bottom, float slope) {
  if (!Suits(*bottom[0], *top[0])) return false;
  Blob<Dtype>& weights = *this->blobs_[0];
  std::vector<Call> calls;
  for (size_t i = 0; i < top.size(); ++i) {
    const Dtype* diff = top[i]->gpu_diff();
    if (this->param_propagate_down(0)) {
      calls.push_back(
          Prepare(Pass::kWeightDiff, bottom[i]->gpu_data(), weights.mutable_gpu_diff(), diff));
    }
    if (propagate_down[i]) {
      calls.push_back(
          Prepare(Pass::kInputDiff, bottom[i]->mutable_gpu_diff(), weights.gpu_data(), diff));
    }
  }
  for (const Call& call : calls) {
    if (!call.plan) return false;
  }
  for (Blob<Dtype>* blob : top) BiasBackwardGpu(*this, Biased(slope), blob);
  for (const Call& call : calls) cudnn::Run(*call.plan, call.arrays);
  return true;
}

template <typename Dtype, class Base>
void CuDNNLayer<Dtype, Base>::Forward_gpu(const Blobs& bottom, const Blobs& top) {
  if (!ForwardRectified(bottom, top, 1)) Base::Forward_gpu(bottom, top);
}

template <typename Dtype, class Base>
void CuDNNLayer<Dtype, Base>::Backward_gpu(const Blobs& top,
                                           const std::vector<bool>& propagate_down,
                                           const Blobs& bottom) {
  if (!BackwardRectified(top, propagate_down, bottom, 1))
    Base::Backward_gpu(top, propagate_down, bottom);
}

template class CuDNNLayer<float, ConvolutionLayer<float>>;
template class CuDNNLayer<double, ConvolutionLayer<double>>;
template class CuDNNLayer<float, DeconvolutionLayer<float>>;
template class CuDNNLayer<double, DeconvolutionLayer<double>>;

}  // namespace caffe
#endif  // USE_CUDNN
