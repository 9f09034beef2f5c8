// A block takes one group of 32 units, whose weights it holds in shared memory a tile at a time.
// Each warp takes one row of x. Its threads run along the inputs, and draw the mask in registers.
#include "caffe/kernels/common/gpu/launch.cuh"
#include "caffe/kernels/per_node_drop/gpu/mask_thread.hpp"
#include "caffe/kernels/per_node_drop/product.hpp"

namespace caffe::kernels {
namespace {

// With a time axis many rows share a mask, so it is drawn ahead of the products.
struct DrawKeptBits {
  DropMask mask;
  DenseShape shape;
  KeptBits kept;

  CAFFE_HOST_DEVICE void operator()(int64_t index) const {
    const int column = index % shape.inputs, line = index / shape.inputs;
    const int sample = line % shape.samples, group = line / shape.samples;
    kept.Row(shape, group, sample)[column] = KeepBits(mask, SiteOf(column, group, sample));
  }
};

template <class Units, class T>
struct ForwardKernel {
  static constexpr int kThreads = 1024 / sizeof(T);
  static constexpr int kRows = kThreads / kWarpThreads;
  // Padded so that neighbouring threads' 16-byte accesses fall in different banks.
  struct alignas(16) Column {
    T unit[kThreadUnits + 16 / sizeof(T)];
  };
  struct Shared {
    Column tile[kThreads];
  };
  struct Registers {
    T sums[kThreadUnits];
  };

  MaskedDense<T> dense;
  const T* bias;
  T* y;

  int64_t Blocks() const {
    return int64_t{CeilDiv(dense.shape.units, kThreadUnits)} * CeilDiv(dense.shape.rows(), kRows);
  }

  template <class Block>
  CAFFE_HOST_DEVICE void Run(Block& block) const {
    const DenseShape shape = dense.shape;
    const int row_blocks = CeilDiv(shape.rows(), kRows);
    const int group = block.index / row_blocks, first_row = block.index % row_blocks * kRows;
    const int first_unit = group * kThreadUnits, rows = shape.rows() - first_row;
    Column* const tile = block.shared.tile;

    block.Phase([&](int, Registers& own) { own = {}; });
    for (int piece = 0; piece < CeilDiv(shape.inputs, kThreads); ++piece) {
      const int start = piece * kThreads, left = shape.inputs - start;
      block.Phase([&](int thread, Registers&) {
        if (thread < left) LoadWeights(first_unit, start + thread, tile[thread]);
      });
      block.Phase([&](int thread, Registers& own) {
        const int warp = thread / kWarpThreads;
        if (warp >= rows) return;
        const int row = first_row + warp, sample = row / shape.steps;
        const T* x = dense.x + int64_t{row} * shape.inputs + start;
        CAFFE_DEVICE_NO_UNROLL
        for (int i = thread % kWarpThreads; i < kThreads && i < left; i += kWarpThreads) {
          const T input = x[i];
          const Units draw = Draw(start + i, group, sample);
          const Column& weights = tile[i];
          CAFFE_DEVICE_UNROLL
          for (int unit = 0; unit < kThreadUnits; ++unit) {
            draw.AddProduct(unit, weights.unit[unit], input, own.sums[unit]);
          }
        }
      });
    }
    block.Phase([&](int thread, Registers& own) {
      CAFFE_DEVICE_UNROLL
      for (int unit = 0; unit < kThreadUnits; ++unit) tile[thread].unit[unit] = own.sums[unit];
    });
    block.Phase([&](int thread, Registers&) {
      const int warp = thread / kWarpThreads, unit = thread % kWarpThreads;
      if (warp >= rows || unit >= shape.units - first_unit) return;
      T sum = 0;
      for (int lane = 0; lane < kWarpThreads; ++lane)
        sum += tile[warp * kWarpThreads + lane].unit[unit];
      y[int64_t{first_row + warp} * shape.units + first_unit + unit] =
          static_cast<T>(Units::Scale(dense.mask)) * sum + (bias ? bias[first_unit + unit] : T{0});
    });
  }

  CAFFE_HOST_DEVICE void LoadWeights(int first_unit, int column, Column& to) const {
    const DenseShape shape = dense.shape;
    T weights[kThreadUnits];
    LoadColumn(dense.weights, int64_t{first_unit} * shape.inputs + column, shape.inputs,
               shape.units - first_unit, weights);
    CAFFE_DEVICE_UNROLL
    for (int unit = 0; unit < kThreadUnits; ++unit) to.unit[unit] = weights[unit];
  }

  CAFFE_HOST_DEVICE Units Draw(int column, int group, int sample) const {
    if constexpr (Units::kIsBits) {
      const bool is_kept = group < dense.kept.groups;
      if (is_kept && dense.shape.steps > 1)
        return {dense.kept.Row(dense.shape, group, sample)[column]};
      const Units draw = Units::Draw(dense.mask, SiteOf(column, group, sample));
      if (is_kept) dense.kept.Row(dense.shape, group, sample)[column] = draw.keep;
      return draw;
    } else {
      return Units::Draw(dense.mask, SiteOf(column, group, sample));
    }
  }
};

}  // namespace

template <class T>
void MaskedDenseForwardGpu(const MaskedDense<T>& dense, const T* bias, T* y) {
  if (dense.mask.stir == Stir::kGaussian)
    return Launch(ForwardKernel<GaussianUnits, T>{dense, bias, y});
  if (dense.shape.steps > 1) {
    const int64_t words = int64_t{dense.kept.groups} * dense.shape.samples * dense.shape.inputs;
    Launch(EachIndex<DrawKeptBits>{words, {dense.mask, dense.shape, dense.kept}});
  }
  Launch(ForwardKernel<DropUnits, T>{dense, bias, y});
}

template void MaskedDenseForwardGpu(const MaskedDense<float>&, const float*, float*);
template void MaskedDenseForwardGpu(const MaskedDense<double>&, const double*, double*);

}  // namespace caffe::kernels
