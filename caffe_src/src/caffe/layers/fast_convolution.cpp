// Hands 2-D float convolutions to the kernels, unless the layer says `engine: CAFFE`.
// A deconvolution is the input gradient of the convolution from its top to its bottom.

#include "caffe/layers/fast_convolution.hpp"

namespace caffe {

std::optional<kernels::ConvolutionShape> FastConvolution::Shape(
    const BaseConvolutionLayer<float>& layer) {
  const auto engine = layer.layer_param_.convolution_param().engine();
  if (engine == ConvolutionParameter::CAFFE || layer.force_nd_im2col_) return {};
  if (layer.num_spatial_axes_ != 2 || !layer.num_ || !layer.bottom_dim_ || !layer.top_dim_) {
    return {};
  }
  const auto axis = [&](int i) {
    return kernels::ConvolutionAxis{layer.conv_input_shape_.cpu_data()[i + 1],
                                    layer.kernel_shape_.cpu_data()[i], layer.stride_.cpu_data()[i],
                                    layer.pad_.cpu_data()[i], layer.dilation_.cpu_data()[i]};
  };
  const kernels::ConvolutionShape shape = {layer.num_,
                                           layer.group_,
                                           layer.conv_in_channels_,
                                           layer.conv_out_channels_,
                                           axis(0),
                                           axis(1),
                                           layer.layer_param_.precision() == MIXED};
  // Caffe lets a strided kernel overhang an input that is too small for it.
  for (const auto& a : {shape.y, shape.x}) {
    if (a.input + 2 * a.pad < a.extent()) return {};
  }
  if (!kernels::HasFastConvolution(shape)) return {};
  return shape;
}

kernels::KeptWeights* FastConvolution::Kept(BaseConvolutionLayer<float>& layer) {
  const uint64_t version = layer.phase_ == TEST ? layer.blobs_[0]->data()->version() : 0;
  if (version == 0) {
    layer.fast_.reset();
    return nullptr;
  }
  if (!layer.fast_) layer.fast_.reset(new FastConvolution);
  layer.fast_->kept_.Expect(version);
  return &layer.fast_->kept_;
}

template <>
bool BaseConvolutionLayer<float>::fast_forward_cpu(const vector<Blob<float>*>& bottom,
                                                   const vector<Blob<float>*>& top) {
  const auto shape = FastConvolution::Shape(*this);
  if (!shape) return false;
  const float* weights = blobs_[0]->cpu_data();
  const float* bias = bias_term_ ? blobs_[1]->cpu_data() : nullptr;
  for (size_t i = 0; i < bottom.size(); ++i) {
    const float* from = bottom[i]->cpu_data();
    float* to = top[i]->mutable_cpu_data();
    if (!reverse_dimensions()) {
      kernels::ConvolutionForward(
          *shape, {from, weights, bias, to, nullptr, 1, FastConvolution::Kept(*this)});
      continue;
    }
    kernels::ConvolutionBackward(*shape, {nullptr, weights, from, to, nullptr, nullptr});
    for (int n = 0; bias && n < num_; ++n) forward_cpu_bias(to + n * top_dim_, bias);
  }
  return true;
}

template <>
bool BaseConvolutionLayer<float>::fast_backward_cpu(const vector<Blob<float>*>& top,
                                                    const vector<bool>& propagate_down,
                                                    const vector<Blob<float>*>& bottom) {
  const auto shape = FastConvolution::Shape(*this);
  if (!shape) return false;
  const float* weights = blobs_[0]->cpu_data();
  float* weight_diff = param_propagate_down(0) ? blobs_[0]->mutable_cpu_diff() : nullptr;
  float* bias_diff = param_propagate_down(1) ? blobs_[1]->mutable_cpu_diff() : nullptr;
  const bool bias_with_weights = weight_diff && !reverse_dimensions();
  for (size_t i = 0; i < top.size(); ++i) {
    const float* data = bottom[i]->cpu_data();
    const float* top_diff = top[i]->cpu_diff();
    float* bottom_diff = propagate_down[i] ? bottom[i]->mutable_cpu_diff() : nullptr;
    for (int n = 0; bias_diff && !bias_with_weights && n < num_; ++n) {
      backward_cpu_bias(bias_diff, top_diff + n * top_dim_);
    }
    if (reverse_dimensions()) {
      if (weight_diff) {
        kernels::ConvolutionBackward(*shape,
                                     {top_diff, weights, data, nullptr, weight_diff, nullptr});
      }
      if (bottom_diff)
        kernels::ConvolutionForward(*shape, {top_diff, weights, nullptr, bottom_diff});
    } else if (weight_diff || bottom_diff) {
      kernels::ConvolutionBackward(*shape, {data, weights, top_diff, bottom_diff, weight_diff,
                                            bias_with_weights ? bias_diff : nullptr});
    }
  }
  return true;
}

}  // namespace caffe
