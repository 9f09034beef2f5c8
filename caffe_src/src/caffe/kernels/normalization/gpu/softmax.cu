#include <cmath>

#include "caffe/kernels/common/gpu/launch.cuh"
#include "caffe/kernels/normalization/softmax.hpp"

namespace caffe::kernels {
namespace softmax_gpu {

// kLanes threads share a position: a warp where its classes are contiguous, else one thread.
template <int kLanes>
struct Softmax {
  static constexpr int kThreads = 128;
  struct Shared {
    float peaks[kThreads], sums[kThreads];
  };
  struct Registers {
    float peak;
  };

  int positions, channels, inner;
  const float* x;
  float* y;

  int64_t Blocks() const { return CeilDiv(positions, kThreads / kLanes); }

  template <class Block>
  CAFFE_HOST_DEVICE void Run(Block& block) const {
    const auto for_each_class = [&](int thread, auto visit) {
      const int position = block.index * (kThreads / kLanes) + thread / kLanes;
      if (position >= positions) return;
      const int first = position / inner * channels * inner + position % inner;
      for (int c = thread % kLanes; c < channels; c += kLanes) visit(first + c * inner);
    };
    block.Phase([&](int thread, Registers&) {
      float peak = -INFINITY;
      for_each_class(thread, [&](int at) { peak = fmaxf(peak, x[at]); });
      block.shared.peaks[thread] = peak;
    });
    block.Phase([&](int thread, Registers& own) {
      const float* peaks = block.shared.peaks + thread / kLanes * kLanes;
      own.peak = -INFINITY;
      for (int lane = 0; lane < kLanes; ++lane) own.peak = fmaxf(own.peak, peaks[lane]);
      float sum = 0;
      for_each_class(thread, [&](int at) { sum += expf(x[at] - own.peak); });
      block.shared.sums[thread] = sum;
    });
    block.Phase([&](int thread, Registers& own) {
      const float* sums = block.shared.sums + thread / kLanes * kLanes;
      float sum = 0;
      for (int lane = 0; lane < kLanes; ++lane) sum += sums[lane];
      for_each_class(thread, [&](int at) { y[at] = expf(x[at] - own.peak) / sum; });
    });
  }
};

}  // namespace softmax_gpu

void SoftmaxForwardGpu(size_t outer, size_t channels, size_t inner, const float* x, float* y) {
  const int positions = outer * inner, classes = channels, stride = inner;
  if (inner == 1) return Launch(softmax_gpu::Softmax<kWarpThreads>{positions, classes, 1, x, y});
  Launch(softmax_gpu::Softmax<1>{positions, classes, stride, x, y});
}

}  // namespace caffe::kernels
