#ifndef CAFFE_SOLVER_RATES_HPP_
#define CAFFE_SOLVER_RATES_HPP_

#include "caffe/proto/caffe.pb.h"

namespace caffe {

// Each is a factor on base_lr at iteration `iter`.
double CosineFactor(const SolverParameter& solver, int iter);
double OneCycleFactor(const SolverParameter& solver, int iter);
double WarmUpFactor(const SolverParameter& solver, int iter);

}  // namespace caffe

#endif  // CAFFE_SOLVER_RATES_HPP_
