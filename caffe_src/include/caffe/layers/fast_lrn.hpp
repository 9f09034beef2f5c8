#ifndef CAFFE_LAYERS_FAST_LRN_HPP_
#define CAFFE_LAYERS_FAST_LRN_HPP_

#include "caffe/blob.hpp"
#include "caffe/kernels/normalization/lrn.hpp"
#include "caffe/proto/caffe.pb.h"

namespace caffe {

inline bool UsesFastLrn(const LRNParameter& param) { return param.engine() != LRNParameter::CAFFE; }

// As in Caffe's own code, `k` applies only across channels.
inline kernels::Lrn DescribeLrn(const LRNParameter& param, const Blob<float>& bottom) {
  const bool within = param.norm_region() == LRNParameter::WITHIN_CHANNEL;
  const int size = param.local_size();
  const float cells = within ? float(size) * size : size;
  return {bottom.num(), bottom.channels(),      bottom.height(),       bottom.width(), within,
          size,         within ? 1 : param.k(), param.alpha() / cells, param.beta()};
}

}  // namespace caffe

#endif  // CAFFE_LAYERS_FAST_LRN_HPP_
