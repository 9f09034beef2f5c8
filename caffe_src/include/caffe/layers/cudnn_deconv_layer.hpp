#ifndef CAFFE_LAYERS_CUDNN_DECONV_LAYER_HPP_
#define CAFFE_LAYERS_CUDNN_DECONV_LAYER_HPP_

#include "caffe/layers/cudnn_conv_layer.hpp"
#include "caffe/layers/deconv_layer.hpp"

namespace caffe {

#ifdef USE_CUDNN
template <typename Dtype>
using CuDNNDeconvolutionLayer = CuDNNLayer<Dtype, DeconvolutionLayer<Dtype>>;
#endif

}  // namespace caffe

#endif  // CAFFE_LAYERS_CUDNN_DECONV_LAYER_HPP_
