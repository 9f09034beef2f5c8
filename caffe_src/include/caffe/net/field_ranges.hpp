#ifndef CAFFE_NET_FIELD_RANGES_HPP_
#define CAFFE_NET_FIELD_RANGES_HPP_

#include "caffe/proto/caffe.pb.h"

namespace caffe {

// Refuse, by field name, values that upstream's code would divide by, hang on or misread.
void CheckFieldRanges(const LayerParameter& layer);
void CheckFieldRanges(const SolverParameter& solver);

}  // namespace caffe

#endif  // CAFFE_NET_FIELD_RANGES_HPP_
