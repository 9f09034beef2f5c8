#ifndef CAFFE_LAYERS_FAST_CONVOLUTION_HPP_
#define CAFFE_LAYERS_FAST_CONVOLUTION_HPP_

#include <optional>
#include <vector>

#include "caffe/kernels/convolution/convolution.hpp"
#include "caffe/kernels/convolution/kept_weights.hpp"
#include "caffe/layers/base_conv_layer.hpp"

namespace caffe {

// What the kernels need of a float convolution layer, and what they keep for it.
class FastConvolution {
 public:
  // Nothing where Caffe's own engine must do the work.
  static std::optional<kernels::ConvolutionShape> Shape(const BaseConvolutionLayer<float>& layer);
  // The transformed weights of a TEST layer; null while they might change unannounced.
  static kernels::KeptWeights* Kept(BaseConvolutionLayer<float>& layer);

 private:
  kernels::KeptWeights kept_;
};

}  // namespace caffe

#endif  // CAFFE_LAYERS_FAST_CONVOLUTION_HPP_
