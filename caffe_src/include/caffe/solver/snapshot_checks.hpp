#ifndef CAFFE_SOLVER_SNAPSHOT_CHECKS_HPP_
#define CAFFE_SOLVER_SNAPSHOT_CHECKS_HPP_

#include "caffe/net.hpp"

namespace caffe {

// Makes the snapshots' folder, and refuses now what would make a snapshot fail after training.
template <typename Dtype>
void PrepareSnapshots(const SolverParameter& solver, const Net<Dtype>& net);

// Throws DivergedError, so that no snapshot is ever worse than the one before it.
template <typename Dtype>
void CheckWeightsAreFinite(const Net<Dtype>& net, int iteration);

}  // namespace caffe

#endif  // CAFFE_SOLVER_SNAPSHOT_CHECKS_HPP_
