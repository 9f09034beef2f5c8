#ifndef CAFFE_NET_IN_PLACE_HPP_
#define CAFFE_NET_IN_PLACE_HPP_

#include "caffe/proto/caffe.pb.h"

namespace caffe {

// Makes a net with in-place layers compute what its out-of-place form does.
//
// A layer that cannot run in place is an error. Where an in-place write would destroy values that
// something else needs, the layer gets a blob of its own. The last values keep the blob's name and
// the earlier ones become NAME_before_LAYER; a data or input layer's top keeps its name instead,
// and the later values become NAME_after_LAYER.
void ResolveInPlace(NetParameter* net);

}  // namespace caffe

#endif  // CAFFE_NET_IN_PLACE_HPP_
