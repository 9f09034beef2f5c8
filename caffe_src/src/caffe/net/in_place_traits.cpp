#include "caffe/net/in_place_traits.hpp"

#include <algorithm>
#include <initializer_list>

namespace caffe {
namespace {

bool IsOneOf(const LayerParameter& layer, std::initializer_list<const char*> types) {
  return std::find(types.begin(), types.end(), layer.type()) != types.end();
}

bool IsProduct(const LayerParameter& layer) {
  return layer.type() == "Eltwise" && layer.eltwise_param().operation() == EltwiseParameter::PROD;
}

bool IsPassThrough(const LayerParameter& layer) {
  return IsOneOf(layer, {"Concat", "Slice"}) && layer.bottom_size() == 1 && layer.top_size() == 1;
}

}  // namespace

InPlace InPlaceSupport(const LayerParameter& layer) {
  if (layer.type() == "ReLU") return KeepsSign(layer) ? InPlace::kWorks : InPlace::kForwardOnly;
  if (layer.type() == "ELU") {
    return layer.elu_param().alpha() >= 0 ? InPlace::kWorks : InPlace::kForwardOnly;
  }
  if (IsOneOf(layer, {"BatchNorm", "Bias", "Dropout", "Exp", "PReLU", "Scale", "Sigmoid", "Softmax",
                      "TanH", "Threshold"})) {
    return InPlace::kWorks;
  }
  if (IsOneOf(layer, {"BNLL", "Clip", "Log", "MVN", "Power", "Swish"}))
    return InPlace::kForwardOnly;
  if (IsProduct(layer) || IsPassThrough(layer) ||
      (layer.type() == "LRN" && layer.lrn_param().norm_region() == LRNParameter::WITHIN_CHANNEL)) {
    return InPlace::kAccepted;
  }
  // clang-format off
  if (IsOneOf(layer, {"AbsVal", "Accuracy", "ArgMax", "BatchReindex", "Concat", "ContrastiveLoss",
                      "Convolution", "Crop", "Deconvolution", "Eltwise", "Embed", "EuclideanLoss",
                      "Filter", "Flatten", "HingeLoss", "Im2col", "InfogainLoss", "InnerProduct",
                      "LRN", "LSTM", "LSTMUnit", "MultinomialLogisticLoss", "PerNodeDrop",
                      "Pooling", "RNN", "Reduction", "Reshape", "SPP", "SigmoidCrossEntropyLoss",
                      "Slice", "SoftmaxWithLoss", "Split", "Tile"})) {
    return InPlace::kRefused;
  }
  // clang-format on
  return InPlace::kUnknown;
}

TopNeed NeedOfTop(const LayerParameter& layer, int top) {
  if (IsPassThrough(layer) ||
      IsOneOf(layer, {"DummyData", "Flatten", "LSTM", "Parameter", "RNN", "Reshape", "Split"})) {
    return TopNeed::kValuesAlways;
  }
  if (layer.type() == "ReLU" && KeepsSign(layer)) return TopNeed::kSignForBackward;
  if (layer.bottom_size() == 0 || layer.type() == "Slice") return TopNeed::kNothing;
  if (top == 0 && !IsProduct(layer) &&
      IsOneOf(layer,
              {"BatchNorm", "Bias", "Concat", "Convolution", "Crop", "Deconvolution", "Dropout",
               "Eltwise", "Embed", "InnerProduct", "PReLU", "PerNodeDrop", "Pooling", "Scale"})) {
    return TopNeed::kNothing;
  }
  return TopNeed::kValuesForBackward;
}

bool KeepsSign(const LayerParameter& layer) {
  // Where Dropout writes 0, it also passes no gradient back.
  return layer.type() == "Dropout" ||
         (layer.type() == "ReLU" && layer.relu_param().negative_slope() >= 0);
}

}  // namespace caffe
