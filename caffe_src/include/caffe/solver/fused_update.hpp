#ifndef CAFFE_SOLVER_FUSED_UPDATE_HPP_
#define CAFFE_SOLVER_FUSED_UPDATE_HPP_

#include "caffe/sgd_solvers.hpp"

namespace caffe {

// Normalises, regularises and applies the gradients in one pass over each blob. Returns false,
// having done nothing, for a solver class that is not one of Caffe's six.
bool ApplyFusedUpdate(SGDSolver<float>& solver, float rate);
inline bool ApplyFusedUpdate(SGDSolver<double>&, double) { return false; }

}  // namespace caffe

#endif  // CAFFE_SOLVER_FUSED_UPDATE_HPP_
