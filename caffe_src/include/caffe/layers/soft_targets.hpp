#ifndef CAFFE_LAYERS_SOFT_TARGETS_HPP_
#define CAFFE_LAYERS_SOFT_TARGETS_HPP_

#include <string>

#include "caffe/blob.hpp"
#include "caffe/kernels/common/portable.hpp"
#include "caffe/proto/caffe.pb.h"

namespace caffe {

// Label smoothing and class weights, as corrections to one position's plain softmax loss. The
// classes' values lie `stride` apart.
template <typename Dtype>
struct SoftTarget {
  Dtype smoothing;
  const Dtype* class_weights;  // Null when there are none.

  CAFFE_HOST_DEVICE Dtype Weight(int label) const {
    return class_weights ? class_weights[label] : Dtype(1);
  }

  // Log probabilities differ as the scores do, so the label's is the only logarithm needed.
  CAFFE_HOST_DEVICE Dtype Loss(Dtype log_probability, const Dtype* scores, int classes, int stride,
                               int label) const {
    Dtype lead = 0;
    if (smoothing != 0) {
      for (int c = 0; c < classes; ++c) lead += scores[label * stride] - scores[c * stride];
    }
    return Weight(label) * (smoothing * lead / classes - log_probability);
  }

  CAFFE_HOST_DEVICE void CorrectGradient(Dtype* diff, int classes, int stride, int label) const {
    if (smoothing == 0 && !class_weights) return;
    diff[label * stride] += smoothing;
    const Dtype weight = Weight(label);
    for (int c = 0; c < classes; ++c) {
      diff[c * stride] = weight * (diff[c * stride] - smoothing / classes);
    }
  }
};

// What a loss layer's loss_param asks for. Like dropout it acts in training only, so that a test
// loss means the same whatever the recipe.
template <typename Dtype>
class SoftTargets {
 public:
  void Reshape(const LayerParameter& layer, int classes);

  SoftTarget<Dtype> cpu() const { return {smoothing_, weighted_ ? weights_.cpu_data() : nullptr}; }
  SoftTarget<Dtype> gpu() const { return {smoothing_, weighted_ ? weights_.gpu_data() : nullptr}; }

 private:
  Dtype smoothing_ = 0;
  bool weighted_ = false;
  Blob<Dtype> weights_;
};

// Refuses the fields that a loss layer of this type would ignore.
void CheckSoftTargetsApply(const std::string& type, const LossParameter& loss);

}  // namespace caffe

#endif  // CAFFE_LAYERS_SOFT_TARGETS_HPP_
