#ifndef CAFFE_SOLVER_STATISTICS_HPP_
#define CAFFE_SOLVER_STATISTICS_HPP_

#include "caffe/net.hpp"

namespace caffe {

// Refuses a BatchNorm layer that normalises by stored statistics and has none. Call it after a
// forward pass, since a layer that shares them may only just have begun to gather them.
template <typename Dtype>
void CheckStatisticsExist(const Net<Dtype>& net);

}  // namespace caffe

#endif  // CAFFE_SOLVER_STATISTICS_HPP_
