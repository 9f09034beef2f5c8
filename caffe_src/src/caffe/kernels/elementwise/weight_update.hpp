#ifndef CAFFE_KERNELS_ELEMENTWISE_WEIGHT_UPDATE_HPP_
#define CAFFE_KERNELS_ELEMENTWISE_WEIGHT_UPDATE_HPP_

#include <cstddef>
#include <vector>

#include "caffe/kernels/common/portable.hpp"

namespace caffe::kernels {

enum class UpdateRule { kSgd, kNesterov, kAdaGrad, kRmsProp, kAdaDelta, kAdam };

CAFFE_HOST_DEVICE constexpr bool HasSecondHistory(UpdateRule rule) {
  return rule == UpdateRule::kAdam || rule == UpdateRule::kAdaDelta;
}

struct WeightUpdate {
  UpdateRule rule;
  float gradient_scale, l1_decay, l2_decay;
  float rate;          // Includes Adam's bias correction.
  float momentum;      // The decay of the first history.
  float square_decay;  // The decay of Adam's second history.
  float delta;
  float shrink;  // The share of each weight that is added to its step, as in AdamW.
};

struct BlobUpdate {
  WeightUpdate update;
  int count;
  float *weights, *diff, *history, *second_history;
};

// One pass for all of a solver's step: scale, decay, rule and subtraction. As in Caffe's solvers,
// `diff` ends up holding the step.
void UpdateWeights(const std::vector<BlobUpdate>& blobs);
void UpdateWeightsGpu(const std::vector<BlobUpdate>& blobs);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_ELEMENTWISE_WEIGHT_UPDATE_HPP_
