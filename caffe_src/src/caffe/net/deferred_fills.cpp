#include "caffe/net/deferred_fills.hpp"

#include <set>
#include <utility>

#include "caffe/base/limits.hpp"
#include "caffe/filler.hpp"

namespace caffe {
namespace {

thread_local DeferredFills* innermost = nullptr;

// Memory that blobs share counts once. Which gradients exist is known only of a complete net.
template <typename Dtype>
size_t BytesNeeded(const Net<Dtype>& net, bool complete) {
  std::set<const SyncedMemory*> seen;
  size_t bytes = 0;
  for (size_t i = 0; i < net.layer_need_backward().size(); ++i) {
    const bool has_diffs = complete && net.phase() == TRAIN && net.layer_need_backward()[i];
    const auto add = [&](const Blob<Dtype>& blob) {
      if (blob.count() == 0) return;
      if (seen.insert(blob.data().get()).second) bytes += blob.data()->size();
      if (has_diffs && seen.insert(blob.diff().get()).second) bytes += blob.diff()->size();
    };
    for (const auto* top : net.top_vecs()[i]) add(*top);
    for (const auto& weights : net.layers()[i]->blobs()) add(*weights);
  }
  return bytes;
}

template <typename Dtype>
class DeferrableFiller : public Filler<Dtype> {
 public:
  explicit DeferrableFiller(Filler<Dtype>* filler) : Filler<Dtype>({}), filler_(filler) {}

  void Fill(Blob<Dtype>* blob) override {
    DeferredFills::Run([filler = filler_, blob] { filler->Fill(blob); });
  }

 private:
  shared_ptr<Filler<Dtype>> filler_;
};

}  // namespace

template <typename Dtype>
DeferredFills::DeferredFills(const Net<Dtype>& net)
    : bytes_needed_([&net](bool complete) { return BytesNeeded(net, complete); }),
      outer_(innermost) {
  if (outer_) outer_->Flush();  // A recurrent layer holds a net.
  innermost = this;
}

DeferredFills::~DeferredFills() { innermost = outer_; }

void DeferredFills::BeforeSetUp(const LayerParameter& layer) {
  // Data layers draw seeds from the fillers' generator, and a Python layer may do anything.
  if (!pending_.empty() && (layer.bottom_size() == 0 || layer.type() == "Python")) Flush();
  layer_ = layer.name();
}

void DeferredFills::Flush(bool complete) {
  CheckFitsInMemory(bytes_needed_(complete));
  for (const Pending& pending : std::exchange(pending_, {})) {
    const ErrorScope scope("layer", pending.layer);
    pending.fill();
  }
}

void DeferredFills::Run(std::function<void()> fill) {
  if (!innermost) return fill();
  innermost->pending_.push_back({innermost->layer_, std::move(fill)});
}

template <typename Dtype>
Filler<Dtype>* GetFiller(const FillerParameter& param) {
  return new DeferrableFiller<Dtype>(NewFiller<Dtype>(param));
}

template DeferredFills::DeferredFills(const Net<float>&);
template DeferredFills::DeferredFills(const Net<double>&);
template Filler<float>* GetFiller(const FillerParameter&);
template Filler<double>* GetFiller(const FillerParameter&);

}  // namespace caffe
