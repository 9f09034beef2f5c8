#ifndef CAFFE_DATA_AUGMENTATION_HPP_
#define CAFFE_DATA_AUGMENTATION_HPP_

#include <functional>

#include "caffe/blob.hpp"
#include "caffe/proto/caffe.pb.h"

namespace caffe {

inline bool Augments(const TransformationParameter& param, Phase phase) {
  return phase == TRAIN && (param.translate() > 0 || param.cutout() > 0);
}

// Applies `translate`, then `cutout`, to the first `count` of the transformed `images`. draw(n) is
// uniform in [0, n). Resumed runs depend on the order of the draws, so it is a stored format.
template <typename Dtype>
void Augment(const TransformationParameter& param, Phase phase, const std::function<int(int)>& draw,
             int count, Blob<Dtype>* images);

}  // namespace caffe

#endif  // CAFFE_DATA_AUGMENTATION_HPP_
