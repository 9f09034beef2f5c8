#ifndef CAFFE_NET_IN_PLACE_TRAITS_HPP_
#define CAFFE_NET_IN_PLACE_TRAITS_HPP_

#include "caffe/proto/caffe.pb.h"

namespace caffe {

enum class InPlace {
  kWorks,
  kForwardOnly,  // Its backward reads the bottom that its forward has overwritten.
  kAccepted,     // Stock Caffe's result was right by luck; it is always run out of place.
  kRefused,
  kUnknown,  // A Python layer, or one from another fork: its author's word is taken.
};

// What must survive in a layer's top, in rising order.
enum class TopNeed {
  kNothing,
  kSignForBackward,
  kValuesForBackward,
  kValuesAlways,  // The memory is shared with another blob, or is not written on every pass.
};

InPlace InPlaceSupport(const LayerParameter& layer);
TopNeed NeedOfTop(const LayerParameter& layer, int top);
// Whether a gradient gated by the sign of the layer's output equals one gated by its input's.
bool KeepsSign(const LayerParameter& layer);

}  // namespace caffe

#endif  // CAFFE_NET_IN_PLACE_TRAITS_HPP_
