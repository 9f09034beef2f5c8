// LRN within a channel, as sums along the rows and then along the columns. Planes that fit shared
// memory take one launch. Larger ones run the same stages through the workspace, a launch each.

#include <cmath>

#include "caffe/kernels/common/gpu/divisor.hpp"
#include "caffe/kernels/common/gpu/launch.cuh"
#include "caffe/kernels/normalization/lrn.hpp"

namespace caffe::kernels {
namespace lrn_gpu {

// The stages of a pass over whole planes. Each needs all of the one before.
// With s the base of the power: dx = dy s^-beta - 2 scale beta x sum(dy x s^(-beta - 1)).
struct Stages {
  static constexpr int kForward = 3, kBackward = 5;

  Divisor height, width;
  int radius;
  float shift, scale, beta;
  const float *x, *dy;
  float* result;

  // `cell` indexes the two scratch arrays, and `at` the blobs.
  template <int kStages>
  CAFFE_HOST_DEVICE void Run(int stage, int cell, int at, float* terms, float* rows) const {
    if (stage == 0) {
      terms[cell] = x[at] * x[at];
    } else if (stage % 2 == 1) {
      rows[cell] = Sum(terms + cell, width.Remainder(cell), width.value, 1);
    } else {
      const int row = height.Remainder(width.Quotient(cell));
      const float sum = Sum(rows + cell, row, height.value, width.value);
      if (stage == 4) {
        result[at] -= 2 * scale * beta * x[at] * sum;
        return;
      }
      const float base = fmaf(scale, sum, shift);
      const float direct = (kStages == kForward ? x[at] : dy[at]) * InversePower(base);
      result[at] = direct;
      if (kStages == kBackward) terms[cell] = direct * x[at] / base;
    }
  }

 private:
  CAFFE_HOST_DEVICE float Sum(const float* middle, int place, int length, int step) const {
    constexpr int kUnrolledRadius = 4;
    const int before = place < radius ? place : radius, left = length - 1 - place;
    const int after = left < radius ? left : radius;
    float sum = *middle;
    CAFFE_DEVICE_UNROLL
    for (int i = 1; i <= kUnrolledRadius; ++i) {
      if (i <= before) sum += middle[-i * step];
      if (i <= after) sum += middle[i * step];
    }
    if (radius <= kUnrolledRadius) return sum;
    for (int i = kUnrolledRadius + 1; i <= before; ++i) sum += middle[-i * step];
    for (int i = kUnrolledRadius + 1; i <= after; ++i) sum += middle[i * step];
    return sum;
  }

  CAFFE_HOST_DEVICE float InversePower(float base) const {
    if (beta != 0.75f) return powf(base, -beta);
#ifdef __CUDA_ARCH__
    const float inverse_root = rsqrtf(base);
    return inverse_root * inverse_root * rsqrtf(inverse_root);
#else
    return 1 / (sqrtf(base) * sqrtf(sqrtf(base)));
#endif
  }
};

constexpr int kMostSharedCells = 4096, kCellsOfSmallPlanes = 1024;

template <int kStages, int kCells>
struct InShared {
  static constexpr int kThreads = 256;
  struct Shared {
    float terms[kCells], rows[kCells];
  };
  struct Registers {};

  Stages stages;
  int count, block_cells;

  int64_t Blocks() const { return CeilDiv(count, block_cells); }

  template <class Block>
  CAFFE_HOST_DEVICE void Run(Block& block) const {
    const int first = block.index * block_cells;
    const int cells = count - first < block_cells ? count - first : block_cells;
    CAFFE_DEVICE_UNROLL
    for (int stage = 0; stage < kStages; ++stage) {
      block.Phase([&](int thread, Registers&) {
        for (int cell = thread; cell < cells; cell += kThreads) {
          stages.Run<kStages>(stage, cell, first + cell, block.shared.terms, block.shared.rows);
        }
      });
    }
  }
};

template <int kStages>
struct InWorkspace {
  Stages stages;
  int stage;
  float *terms, *rows;

  CAFFE_HOST_DEVICE void operator()(int64_t cell) const {
    stages.Run<kStages>(stage, cell, cell, terms, rows);
  }
};

template <int kStages>
void Normalize(const Lrn& lrn, const float* x, const float* dy, float* result, float* workspace) {
  const int pixels = lrn.height * lrn.width, count = lrn.batch * lrn.channels * pixels;
  if (count == 0) return;
  const Stages stages = {Divisor(lrn.height),
                         Divisor(lrn.width),
                         lrn.size / 2,
                         lrn.shift,
                         lrn.scale,
                         lrn.beta,
                         x,
                         dy,
                         result};
  if (pixels <= kCellsOfSmallPlanes) {
    const int cells = kCellsOfSmallPlanes / pixels * pixels;
    return Launch(InShared<kStages, kCellsOfSmallPlanes>{stages, count, cells});
  }
  if (pixels <= kMostSharedCells) {
    return Launch(InShared<kStages, kMostSharedCells>{stages, count, pixels});
  }
  for (int stage = 0; stage < kStages; ++stage) {
    Launch(EachIndex<InWorkspace<kStages>>{count, {stages, stage, workspace, workspace + count}});
  }
}

}  // namespace lrn_gpu

size_t LrnWorkspaceFloatsGpu(const Lrn& lrn) {
  const size_t pixels = size_t(lrn.height) * lrn.width;
  return pixels <= lrn_gpu::kMostSharedCells ? 0 : 2 * pixels * lrn.batch * lrn.channels;
}

void LrnForwardGpu(const Lrn& lrn, const float* x, float* y, float* workspace) {
  lrn_gpu::Normalize<lrn_gpu::Stages::kForward>(lrn, x, nullptr, y, workspace);
}

void LrnBackwardGpu(const Lrn& lrn, const float* x, const float* dy, float* dx, float* workspace) {
  lrn_gpu::Normalize<lrn_gpu::Stages::kBackward>(lrn, x, dy, dx, workspace);
}

}  // namespace caffe::kernels
