// Each direction takes three launches: sums by chunk, coefficients by channel, and one pass.

#include "caffe/kernels/common/gpu/channel_chunks.hpp"
#include "caffe/kernels/common/gpu/floats.hpp"
#include "caffe/kernels/common/gpu/passes.hpp"
#include "caffe/kernels/normalization/channel_affine.hpp"

namespace caffe::kernels {
namespace affine_gpu {

using namespace gpu_floats;
using Measure = ChannelAffine::Measure;

struct Pair {
  float first, second;
};

// One channel's part of the formula.
struct Line {
  float mean, gamma, factor, beta, slope;

  CAFFE_HOST_DEVICE Line(const ChannelAffine& a, int c)
      : mean(a.mean[c]),
        gamma(a.gamma ? a.gamma[c] : 1),
        factor(gamma * a.inverse[c]),
        beta(a.beta ? a.beta[c] : 0),
        slope(a.slope) {}

  CAFFE_HOST_DEVICE float BeforeRelu(float x) const { return MulAdd(x - mean, factor, beta); }
  CAFFE_HOST_DEVICE float BehindRelu(float x, float dy) const {
    return RectifiedDiff(BeforeRelu(x), dy, slope);
  }
};

// A chunk's mean, and its squares about that mean. Means are taken about a first value, so that
// the mean of equal values is exact.
struct MeasureChunks {
  static constexpr int kThreads = ChannelChunks::kThreads;
  struct Shared {
    BlockSums<float> offsets, squares;
  };
  struct Registers {
    float values[ChannelChunks::kPerThread], first, mean;
  };

  ChannelChunks cut;
  const float* x;
  Pair* moments;

  int64_t Blocks() const { return cut.Blocks(); }

  template <class Block>
  CAFFE_HOST_DEVICE void Run(Block& block) const {
    block.Phase([&](int thread, Registers& own) {
      own.first = x[cut.Offset(block.index, 0)];
      cut.ForEach(block.index, thread, [&](int slot, int at) { own.values[slot] = x[at]; });
      float sum = 0;
      cut.ForEach(block.index, thread, [&](int slot, int) { sum += own.values[slot] - own.first; });
      block.shared.offsets.terms[0][thread] = sum;
    });
    block.shared.offsets.Add(block);
    block.Phase([&](int thread, Registers& own) {
      own.mean = own.first + block.shared.offsets.Total() / cut.Size(block.index);
      float sum = 0;
      cut.ForEach(block.index, thread, [&](int slot, int) {
        const float centred = own.values[slot] - own.mean;
        sum = MulAdd(centred, centred, sum);
      });
      block.shared.squares.terms[0][thread] = sum;
    });
    block.shared.squares.Add(block);
    block.Phase([&](int thread, Registers& own) {
      if (thread == 0) moments[block.index] = {own.mean, block.shared.squares.Total()};
    });
  }
};

// About the mean of the channel's first chunk.
struct JoinMoments {
  ChannelChunks cut;
  ChannelAffine a;
  RunningStatistics statistics;
  const Pair* moments;

  CAFFE_HOST_DEVICE void AddChunk(int c, int block, double* sums) const {
    const double offset = double{moments[block].first} - moments[c].first;
    sums[0] += cut.Size(block) * offset;
    sums[1] += cut.Size(block) * offset * offset + moments[block].second;
  }
  CAFFE_HOST_DEVICE void Finish(int c, const BlockSums<double, 2>& sums) const {
    const double offset = sums.Total(0) / cut.samples;
    const double variance = sums.Total(1) / cut.samples - offset * offset;
    a.SetMeasured(c, moments[c].first + offset, variance < 0 ? 0 : variance);
    statistics.Add(a, c);
  }
};

struct ReadStatistics {
  ChannelAffine a;
  RunningStatistics statistics;

  CAFFE_HOST_DEVICE void operator()(int64_t c) const { statistics.Read(a, c); }
};

struct Forward {
  int count;
  ChannelChunks cut;
  ChannelAffine a;
  const float* x;
  float *y, *saved_x;

  CAFFE_HOST_DEVICE Pair Read(int i) const {
    return {x[i], Line(a, cut.channels.Remainder(cut.pixels.Quotient(i))).BeforeRelu(x[i])};
  }
  CAFFE_HOST_DEVICE void Write(int i, Pair values) const {
    if (saved_x) saved_x[i] = values.first;
    y[i] = Rectified(values.second, a.slope);
  }
};

// Sums the gradient behind the ReLU, and its product with the input less its mean.
struct SumDiffs {
  static constexpr int kThreads = ChannelChunks::kThreads;
  using Shared = BlockSums<float, 2>;
  struct Registers {};

  ChannelChunks cut;
  ChannelAffine a;
  const float *x, *dy;
  ChannelAffineDiffs diffs;
  Pair* sums;
  Pair* taken;  // What the mean and the variance take from each gradient of a channel.

  int64_t Blocks() const { return cut.Blocks(); }

  template <class Block>
  CAFFE_HOST_DEVICE void Run(Block& block) const {
    block.Phase([&](int thread, Registers&) {
      Pair values[ChannelChunks::kPerThread] = {};
      cut.ForEach(block.index, thread, [&](int slot, int at) { values[slot] = {x[at], dy[at]}; });
      const Line line(a, cut.Channel(block.index));
      float sum = 0, product = 0;
      cut.ForEach(block.index, thread, [&](int slot, int) {
        const float diff = line.BehindRelu(values[slot].first, values[slot].second);
        sum += diff;
        product = MulAdd(diff, values[slot].first - line.mean, product);
      });
      block.shared.terms[0][thread] = sum, block.shared.terms[1][thread] = product;
    });
    block.shared.Add(block);
    block.Phase([&](int thread, Registers&) {
      if (thread == 0) sums[block.index] = {block.shared.Total(0), block.shared.Total(1)};
    });
  }

  CAFFE_HOST_DEVICE void AddChunk(int, int block, double* totals) const {
    totals[0] += sums[block].first, totals[1] += sums[block].second;
  }
  CAFFE_HOST_DEVICE void Finish(int c, const BlockSums<double, 2>& totals) const {
    const double sum = totals.Total(0), product = totals.Total(1);
    if (diffs.gamma) diffs.gamma[c] += product * a.inverse[c];
    if (diffs.beta) diffs.beta[c] += sum;
    if (a.measure == Measure::kNothing) return;
    taken[c] = {float(sum / cut.samples), float(product / cut.samples * a.VarianceSlope(c))};
  }
};

struct Backward {
  int count;
  SumDiffs s;

  CAFFE_HOST_DEVICE Pair Read(int i) const {
    const int c = s.cut.channels.Remainder(s.cut.pixels.Quotient(i));
    const Line line(s.a, c);
    const float diff = line.BehindRelu(s.x[i], s.dy[i]);
    float own = diff;
    if (s.a.measure != Measure::kNothing) {
      own = MulAdd(line.mean - s.x[i], s.taken[c].second, diff - s.taken[c].first);
    }
    return {s.diffs.inner_is_scaled ? diff * line.gamma : diff, own * line.factor};
  }
  CAFFE_HOST_DEVICE void Write(int i, Pair values) const {
    if (s.diffs.inner) s.diffs.inner[i] = values.first;
    if (s.diffs.x) s.diffs.x[i] = values.second;
  }
};

inline ChannelChunks Cut(const ChannelAffine& a) {
  return {a.batch, a.channels, static_cast<int>(a.pixels)};
}

}  // namespace affine_gpu

size_t ChannelAffineWorkspaceFloatsGpu(const ChannelAffine& affine) {
  return 2 * (affine_gpu::Cut(affine).Blocks() + affine.channels);
}

void ChannelAffineForwardGpu(const ChannelAffine& affine, const RunningStatistics& statistics,
                             const float* x, float* y, float* saved_x, float* workspace) {
  using namespace affine_gpu;
  const ChannelChunks cut = Cut(affine);
  if (affine.measure == Measure::kNothing) {
    Launch(EachIndex<ReadStatistics>{affine.channels, {affine, statistics}});
  } else {
    Pair* const moments = reinterpret_cast<Pair*>(workspace);
    Launch(MeasureChunks{cut, x, moments});
    Launch(JoinChunks<double, 2, JoinMoments>{cut, {cut, affine, statistics, moments}});
  }
  Launch(Pass<Forward>{{cut.samples * affine.channels, cut, affine, x, y, saved_x}});
}

void ChannelAffineBackwardGpu(const ChannelAffine& affine, const float* x, const float* dy,
                              const ChannelAffineDiffs& diffs, float* workspace) {
  using namespace affine_gpu;
  const ChannelChunks cut = Cut(affine);
  Pair* const pairs = reinterpret_cast<Pair*>(workspace);
  const SumDiffs sums = {cut, affine, x, dy, diffs, pairs, pairs + cut.Blocks()};
  if (affine.measure != Measure::kNothing || diffs.gamma || diffs.beta) {
    Launch(sums);
    Launch(JoinChunks<double, 2, SumDiffs>{cut, sums});
  }
  if (diffs.x || diffs.inner) Launch(Pass<Backward>{{cut.samples * affine.channels, sums}});
}

}  // namespace caffe::kernels
