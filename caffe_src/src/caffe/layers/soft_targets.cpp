#include "caffe/layers/soft_targets.hpp"

#include <algorithm>
#include <cmath>

namespace caffe {

template <typename Dtype>
void SoftTargets<Dtype>::Reshape(const LayerParameter& layer, int classes) {
  const LossParameter& loss = layer.loss_param();
  const auto& weights = loss.class_weight();
  if (!weights.empty() && weights.size() != classes) {
    LOG(FATAL) << "loss_param has " << weights.size() << " of class_weight, for " << classes
               << " classes";
  }
  if (layer.phase() != TRAIN) return;
  smoothing_ = loss.label_smoothing();
  if (weights.empty() || weighted_) return;
  weighted_ = true;
  weights_.Reshape(vector<int>{classes});
  std::copy(weights.begin(), weights.end(), weights_.mutable_cpu_data());
}

void CheckSoftTargetsApply(const std::string& type, const LossParameter& loss) {
  const float smoothing = loss.label_smoothing();
  if (!(smoothing >= 0 && smoothing < 1)) {
    LOG(FATAL) << "loss_param.label_smoothing must be in [0, 1), not " << smoothing;
  }
  for (const float weight : loss.class_weight()) {
    if (weight >= 0 && std::isfinite(weight)) continue;
    LOG(FATAL) << "loss_param.class_weight must be finite and at least 0, not " << weight;
  }
  if (type == "SoftmaxWithLoss") return;
  if (smoothing != 0) LOG(FATAL) << "only SoftmaxWithLoss takes loss_param.label_smoothing";
  if (type != "HingeLoss" && loss.class_weight_size() > 0) {
    LOG(FATAL) << "only SoftmaxWithLoss and HingeLoss take loss_param.class_weight";
  }
}

INSTANTIATE_CLASS(SoftTargets);

}  // namespace caffe
