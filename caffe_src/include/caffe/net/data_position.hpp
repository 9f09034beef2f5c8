#ifndef CAFFE_NET_DATA_POSITION_HPP_
#define CAFFE_NET_DATA_POSITION_HPP_

#include <cstdint>
#include <vector>

#include "caffe/net.hpp"

namespace caffe {

// For each layer of the net that has a position, in order.
template <typename Dtype>
std::vector<uint64_t> RecordsConsumed(const Net<Dtype>& net);

// Moves the Data layers to the given positions, or to their start. Under one seed all of them
// shuffle alike, so a database of images stays in step with one of labels.
template <typename Dtype>
void SeekData(const Net<Dtype>& net, uint64_t seed, const std::vector<uint64_t>& records = {});

template <typename Dtype>
void RewindData(const Net<Dtype>& net);

// Warns unless `iterations` passes score each sample exactly once.
template <typename Dtype>
void ReportTestCoverage(const Net<Dtype>& net, int iterations);

}  // namespace caffe

#endif  // CAFFE_NET_DATA_POSITION_HPP_
