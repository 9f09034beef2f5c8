// The layers that have an `engine` field. cuDNN gets the convolutions of GPU nets and nothing else:
// its pooling lacks most methods and differs at edges, and its other layers read blobs that an
// in-place layer may have overwritten.

#include "caffe/layer_factory.hpp"

#include "caffe/layers/conv_layer.hpp"
#include "caffe/layers/cudnn_conv_layer.hpp"
#include "caffe/layers/cudnn_deconv_layer.hpp"
#include "caffe/layers/deconv_layer.hpp"
#include "caffe/layers/lrn_layer.hpp"
#include "caffe/layers/pooling_layer.hpp"
#include "caffe/layers/relu_layer.hpp"
#include "caffe/layers/sigmoid_layer.hpp"
#include "caffe/layers/softmax_layer.hpp"
#include "caffe/layers/tanh_layer.hpp"

namespace caffe {

#ifdef USE_CUDNN

template <typename Dtype>
shared_ptr<Layer<Dtype>> MakeConvolution(const LayerParameter& layer) {
  const bool cudnn = layer.convolution_param().engine() != ConvolutionParameter::CAFFE &&
                     Caffe::mode() == Caffe::GPU;
  using Made = shared_ptr<Layer<Dtype>>;
  if (layer.type() == "Deconvolution") {
    return cudnn ? Made(new CuDNNDeconvolutionLayer<Dtype>(layer))
                 : Made(new DeconvolutionLayer<Dtype>(layer));
  }
  return cudnn ? Made(new CuDNNConvolutionLayer<Dtype>(layer))
               : Made(new ConvolutionLayer<Dtype>(layer));
}

REGISTER_LAYER_CREATOR(Convolution, MakeConvolution);
REGISTER_LAYER_CREATOR(Deconvolution, MakeConvolution);

#else

REGISTER_LAYER_CLASS(Convolution);
REGISTER_LAYER_CLASS(Deconvolution);

#endif

REGISTER_LAYER_CLASS(LRN);
REGISTER_LAYER_CLASS(Pooling);
REGISTER_LAYER_CLASS(ReLU);
REGISTER_LAYER_CLASS(Sigmoid);
REGISTER_LAYER_CLASS(Softmax);
REGISTER_LAYER_CLASS(TanH);

}  // namespace caffe
