#ifndef CAFFE_SOLVER_ADAMW_HPP_
#define CAFFE_SOLVER_ADAMW_HPP_

#include <string>

#include "caffe/sgd_solvers.hpp"

namespace caffe {

// Adam with decoupled weight decay (Loshchilov and Hutter, 2019): each step also shrinks a weight
// by rate * weight_decay of itself, and the decay stays out of the moments.
template <typename Dtype>
class AdamWSolver final : public AdamSolver<Dtype> {
 public:
  explicit AdamWSolver(const SolverParameter& param) : AdamSolver<Dtype>(param) { CheckDecay(); }
  explicit AdamWSolver(const std::string& file) : AdamSolver<Dtype>(file) { CheckDecay(); }
  const char* type() const override { return "AdamW"; }

 protected:
  void Regularize(int param_id) override {}
  void ComputeUpdateValue(int param_id, Dtype rate) override;

 private:
  void CheckDecay() const;
};

}  // namespace caffe

#endif  // CAFFE_SOLVER_ADAMW_HPP_
