#ifndef CAFFE_LAYERS_LABELS_HPP_
#define CAFFE_LAYERS_LABELS_HPP_

#include <algorithm>
#include <cmath>

#include "caffe/blob.hpp"
#include "caffe/kernels/common/portable.hpp"

namespace caffe {

// Labels index memory, so each must be a whole number in [0, classes), or the ignored one.
template <typename Dtype>
void CheckLabels(const Blob<Dtype>& labels, int classes, bool has_ignored = false, int ignored = 0,
                 const char* noun = "label") {
  const Dtype* values = labels.cpu_data();
  for (int i = 0; i < labels.count(); ++i) {
    const Dtype label = values[i];
    if (label >= 0 && label < classes && label == static_cast<int>(label)) continue;
    if (has_ignored && label == ignored) continue;
    LOG(FATAL) << noun << " " << label << " (element " << i << ") is not a whole number in [0, "
               << classes - 1 << "]";
  }
}

// Those that are not ignored.
template <typename Dtype>
int CountLabels(const Blob<Dtype>& labels, bool has_ignored, int ignored) {
  if (!has_ignored) return labels.count();
  const Dtype* values = labels.cpu_data();
  return labels.count() - std::count(values, values + labels.count(), Dtype(ignored));
}

// How far `score` pushes the true class down. A NaN pushes it out of the top k.
template <typename Dtype>
CAFFE_HOST_DEVICE int PlacesLost(Dtype score, Dtype true_score, int top_k) {
  if (score >= true_score) return 1;
  return score < true_score ? 0 : top_k + 1;
}

}  // namespace caffe

#endif  // CAFFE_LAYERS_LABELS_HPP_
