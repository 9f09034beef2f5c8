#ifndef CAFFE_KERNELS_ELEMENTWISE_WEIGHT_UPDATE_HPP_
#define CAFFE_KERNELS_ELEMENTWISE_WEIGHT_UPDATE_HPP_

#include <cstddef>

namespace caffe::kernels {

enum class UpdateRule { kSgd, kNesterov, kAdaGrad, kRmsProp, kAdaDelta, kAdam };

struct WeightUpdate {
  UpdateRule rule;
  float gradient_scale, l1_decay, l2_decay;
  float rate;          // Includes Adam's bias correction.
  float momentum;      // The decay of the first history.
  float square_decay;  // The decay of Adam's second history.
  float delta;
  float shrink;  // The share of each weight that is added to its step, as in AdamW.
};

// One pass for all of a solver's step: scale, decay, rule and subtraction. As in Caffe's solvers,
// `diff` ends up holding the step. Only Adam and AdaDelta use `second_history`.
void UpdateWeights(const WeightUpdate& update, size_t count, float* weights, float* diff,
                   float* history, float* second_history);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_ELEMENTWISE_WEIGHT_UPDATE_HPP_
