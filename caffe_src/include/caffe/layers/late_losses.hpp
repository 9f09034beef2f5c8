#ifndef CAFFE_LAYERS_LATE_LOSSES_HPP_
#define CAFFE_LAYERS_LATE_LOSSES_HPP_

#include <vector>

#include "caffe/blob.hpp"

namespace caffe {

// While one exists, the forward pass does not wait for the GPU's losses among `blobs`, and leaves
// them out of what it returns. So backward can be queued before anybody waits.
template <typename Dtype>
class LateLosses {
 public:
  explicit LateLosses(const std::vector<shared_ptr<Blob<Dtype>>>& blobs);
  ~LateLosses();

  // A top's data times its diff, or 0 if that was left out.
  static Dtype Weighted(const Blob<Dtype>& top);

  // What was left out. It waits for the forward pass only.
  Dtype Total() const;

 private:
  struct Mailbox;
  static thread_local LateLosses* current_;

  bool Defer(const Blob<Dtype>& top);

  const std::vector<shared_ptr<Blob<Dtype>>>& blobs_;
  LateLosses* const outer_;
  std::vector<Dtype> weights_;

  DISABLE_COPY_AND_ASSIGN(LateLosses);
};

}  // namespace caffe

#endif  // CAFFE_LAYERS_LATE_LOSSES_HPP_
