#include "caffe/kernels/bias/bias.hpp"
#include "caffe/kernels/common/gpu/channel_chunks.hpp"
#include "caffe/kernels/common/gpu/floats.hpp"
#include "caffe/kernels/common/gpu/passes.hpp"

namespace caffe::kernels {
namespace bias_gpu {

using namespace gpu_floats;

template <typename T>
struct Add {
  int count;
  Divisor channels, pixels;
  T slope;
  const T* bias;
  T* y;

  CAFFE_HOST_DEVICE T Read(int i) const {
    return y[i] + (bias ? bias[channels.Remainder(pixels.Quotient(i))] : 0);
  }
  CAFFE_HOST_DEVICE void Write(int i, T value) const { y[i] = Rectified(value, slope); }
};

template <typename T>
struct SumChunks {
  static constexpr int kThreads = ChannelChunks::kThreads;
  using Shared = BlockSums<T>;
  struct Registers {};

  ChannelChunks cut;
  T slope;
  const T* y;
  T *dy, *bias_diff, *sums;

  int64_t Blocks() const { return cut.Blocks(); }

  template <class Block>
  CAFFE_HOST_DEVICE void Run(Block& block) const {
    block.Phase([&](int thread, Registers&) {
      T diffs[ChannelChunks::kPerThread] = {}, outputs[ChannelChunks::kPerThread] = {}, sum = 0;
      cut.ForEach(block.index, thread, [&](int slot, int at) {
        diffs[slot] = dy[at];
        if (slope != 1) outputs[slot] = y[at];
      });
      cut.ForEach(block.index, thread, [&](int slot, int at) {
        if (slope != 1) dy[at] = diffs[slot] = RectifiedDiff(outputs[slot], diffs[slot], slope);
        sum += diffs[slot];
      });
      block.shared.terms[0][thread] = sum;
    });
    if (!bias_diff) return;
    block.shared.Add(block);
    block.Phase([&](int thread, Registers&) {
      if (thread > 0) return;
      if (cut.chunks == 1) return Finish(block.index, block.shared);
      sums[block.index] = block.shared.Total();
    });
  }

  CAFFE_HOST_DEVICE void AddChunk(int, int block, T* sum) const { *sum += sums[block]; }
  CAFFE_HOST_DEVICE void Finish(int channel, const Shared& all) const {
    bias_diff[channel] += all.Total();
  }
};

}  // namespace bias_gpu

template <typename T>
void AddBiasGpu(const BiasedTop& top, const T* bias, T* y) {
  const int count = top.batch * top.channels * top.pixels;
  if (count == 0 || (!bias && top.slope == 1)) return;
  Launch(Pass<bias_gpu::Add<T>>{
      {count, Divisor(top.channels), Divisor(top.pixels), top.slope, bias, y}});
}

size_t BiasWorkspaceValuesGpu(const BiasedTop& top) {
  return size_t(top.channels) * CeilDiv(top.batch * top.pixels, ChannelChunks::kValues);
}

template <typename T>
void BiasBackwardGpu(const BiasedTop& top, const T* y, T* dy, T* bias_diff, T* workspace) {
  if (BiasWorkspaceValuesGpu(top) == 0 || (!bias_diff && top.slope == 1)) return;
  const ChannelChunks cut(top.batch, top.channels, top.pixels);
  const bias_gpu::SumChunks<T> sums = {cut, top.slope, y, dy, bias_diff, workspace};
  Launch(sums);
  if (bias_diff && cut.chunks > 1) Launch(JoinChunks<T, 1, bias_gpu::SumChunks<T>>{cut, sums});
}

template void AddBiasGpu(const BiasedTop&, const float*, float*);
template void AddBiasGpu(const BiasedTop&, const double*, double*);
template void BiasBackwardGpu(const BiasedTop&, const float*, float*, float*, float*);
template void BiasBackwardGpu(const BiasedTop&, const double*, double*, double*, double*);

}  // namespace caffe::kernels
