#include "caffe/kernels/common/gpu/channel_chunks.hpp"
#include "caffe/kernels/common/gpu/launch.cuh"
#include "caffe/kernels/loss/loss.hpp"

namespace caffe::kernels {
namespace loss_gpu {

// Each block writes `factor` times the sum of a chunk.
template <typename T>
struct SumChunks {
  static constexpr int kThreads = ChannelChunks::kThreads;
  using Shared = BlockSums<T>;
  struct Registers {};

  ChannelChunks cut;
  const T* terms;
  T factor;
  T* sums;

  int64_t Blocks() const { return cut.Blocks(); }

  template <class Block>
  CAFFE_HOST_DEVICE void Run(Block& block) const {
    block.Phase([&](int thread, Registers&) {
      T sum = 0;
      cut.ForEach(block.index, thread, [&](int, int at) { sum += terms[at]; });
      block.shared.terms[0][thread] = sum;
    });
    block.shared.Add(block);
    block.Phase([&](int thread, Registers&) {
      if (thread == 0) sums[block.index] = factor * block.shared.Total();
    });
  }
};

template <typename T, bool kGradient>
struct HingeTerm {
  Hinge<T> hinge;
  T factor;
  T* result;

  CAFFE_HOST_DEVICE void operator()(int64_t index) const {
    const int at = index, label = static_cast<int>(hinge.labels[at / hinge.classes]);
    const T sign = at % hinge.classes == label ? -1 : 1, gap = 1 + sign * hinge.scores[at];
    const T margin = gap < 0 ? 0 : gap;  // This order keeps NaN.
    const T term = kGradient       ? sign * (hinge.squared ? 2 * margin : T(margin > 0))
                   : hinge.squared ? margin * margin
                                   : margin;
    result[at] = factor * (hinge.class_weights ? hinge.class_weights[label] : 1) * term;
  }
};

}  // namespace loss_gpu

size_t SumWorkspaceValuesGpu(int count) {
  const int chunks = CeilDiv(count, ChannelChunks::kValues);
  return chunks > 1 ? chunks + SumWorkspaceValuesGpu(chunks) : 0;
}

template <typename T>
void SumGpu(int count, const T* terms, T factor, T* total, T* workspace) {
  const ChannelChunks cut(count, 1, 1);
  if (cut.chunks == 1) return Launch(loss_gpu::SumChunks<T>{cut, terms, factor, total});
  Launch(loss_gpu::SumChunks<T>{cut, terms, 1, workspace});
  SumGpu(cut.chunks, workspace, factor, total, workspace + cut.chunks);
}

template <typename T>
void HingeTermsGpu(const Hinge<T>& hinge, T* terms) {
  Launch(EachIndex<loss_gpu::HingeTerm<T, false>>{hinge.batch * hinge.classes, {hinge, 1, terms}});
}

template <typename T>
void HingeBackwardGpu(const Hinge<T>& hinge, T factor, T* diff) {
  Launch(
      EachIndex<loss_gpu::HingeTerm<T, true>>{hinge.batch * hinge.classes, {hinge, factor, diff}});
}

#define INSTANTIATE_LOSSES(T)                       \
  template void SumGpu(int, const T*, T, T*, T*);   \
  template void HingeTermsGpu(const Hinge<T>&, T*); \
  template void HingeBackwardGpu(const Hinge<T>&, T, T*)
INSTANTIATE_LOSSES(float);
INSTANTIATE_LOSSES(double);

}  // namespace caffe::kernels
