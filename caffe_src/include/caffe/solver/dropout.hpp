#ifndef CAFFE_SOLVER_DROPOUT_HPP_
#define CAFFE_SOLVER_DROPOUT_HPP_

#include "caffe/solver.hpp"

namespace caffe {

// Hands the solver's dropout_rate to the layers that follow it, and lets every schedule read
// `iteration` at forward time: the rate is then right however the iteration changes. The clock
// stops when the result is destroyed, since a net may outlive its solver.
template <typename Dtype>
shared_ptr<void> StartDropoutSchedules(Solver<Dtype>* solver, const int* iteration);

}  // namespace caffe

#endif  // CAFFE_SOLVER_DROPOUT_HPP_
