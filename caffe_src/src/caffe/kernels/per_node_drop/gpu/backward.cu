// A block takes 32 inputs, one a lane. Its warps share out the axis that is summed over, units for
// dx and rows for dweights, and add up their parts in a fixed order: there are no atomics.
#include "caffe/kernels/common/gpu/launch.cuh"
#include "caffe/kernels/per_node_drop/gpu/mask_thread.hpp"
#include "caffe/kernels/per_node_drop/product.hpp"

namespace caffe::kernels {
namespace {

constexpr int kWarps = 4;
constexpr int kTileRows = 8;

// What a warp needs for a few rows and one group of units.
template <class Units, class T>
struct WarpTile {
  alignas(16) T dy[kTileRows][kThreadUnits];
  int sample[kTileRows];
  uint32_t keep[kTileRows][kWarpThreads];  // by sample, from sample[0] on

  // Whatever lies outside the arrays reads as zero.
  CAFFE_HOST_DEVICE void Load(const MaskedDense<T>& dense, const T* all_dy, int lane, int column,
                              int group, int first_row) {
    const DenseShape shape = dense.shape;
    const int unit = group * kThreadUnits + lane, first_sample = first_row / shape.steps;
    const bool has_bits = Units::kIsBits && group < dense.kept.groups && column < shape.inputs;
    T diffs[kTileRows];
    uint32_t words[kTileRows];
    LoadColumn(all_dy, int64_t{first_row} * shape.units + unit, shape.units,
               unit < shape.units ? shape.rows() - first_row : 0, diffs);
    LoadColumn(dense.kept.words, KeptBits::RowStart(shape, group, first_sample) + column,
               KeptBits::RowWords(shape), has_bits ? shape.samples - first_sample : 0, words);
    if (lane < kTileRows) sample[lane] = (first_row + lane) / shape.steps;
    CAFFE_DEVICE_UNROLL
    for (int r = 0; r < kTileRows; ++r) {
      dy[r][lane] = diffs[r];
      keep[r][lane] = words[r];
    }
  }

  CAFFE_HOST_DEVICE Units Draw(const MaskedDense<T>& dense, int lane, int column, int group,
                               int r) const {
    if constexpr (Units::kIsBits) {
      if (group < dense.kept.groups) return {keep[sample[r] - sample[0]][lane]};
    }
    return Units::Draw(dense.mask, SiteOf(column, group, sample[r]));
  }
};

template <class Units, class T>
struct InputDiffKernel {
  static constexpr int kThreads = kWarps * kWarpThreads;
  struct Shared {
    WarpTile<Units, T> tiles[kWarps];
    T parts[kWarps][kTileRows][kWarpThreads];
  };
  struct Registers {
    T weights[kThreadUnits];
  };

  MaskedDense<T> dense;
  const T* dy;
  T* dx;

  int64_t Blocks() const {
    return int64_t{CeilDiv(dense.shape.inputs, kWarpThreads)} *
           CeilDiv(dense.shape.rows(), kTileRows);
  }

  template <class Block>
  CAFFE_HOST_DEVICE void Run(Block& block) const {
    const DenseShape shape = dense.shape;
    const int row_tiles = CeilDiv(shape.rows(), kTileRows);
    const int start = block.index / row_tiles * kWarpThreads;
    const int first_row = block.index % row_tiles * kTileRows, rows = shape.rows() - first_row;
    const int groups = CeilDiv(shape.units, kThreadUnits);
    const int64_t inputs = shape.inputs;
    Shared& shared = block.shared;

    block.Phase([&](int thread, Registers&) {
      for (int r = 0; r < kTileRows; ++r)
        shared.parts[thread / kWarpThreads][r][thread % kWarpThreads] = 0;
    });
    for (int first_group = 0; first_group < groups; first_group += kWarps) {
      block.Phase([&](int thread, Registers& own) {
        const int warp = thread / kWarpThreads, lane = thread % kWarpThreads;
        const int group = first_group + warp, column = start + lane;
        if (group >= groups) return;
        const int units = column < inputs ? shape.units - group * kThreadUnits : 0;
        LoadColumn(dense.weights, group * kThreadUnits * inputs + column, shape.inputs, units,
                   own.weights);
        shared.tiles[warp].Load(dense, dy, lane, column, group, first_row);
      });
      block.Phase([&](int thread, Registers& own) {
        const int warp = thread / kWarpThreads, lane = thread % kWarpThreads;
        const int group = first_group + warp;
        if (group >= groups) return;
        const WarpTile<Units, T>& tile = shared.tiles[warp];
        CAFFE_DEVICE_NO_UNROLL
        for (int r = 0; r < kTileRows && r < rows; ++r) {
          const Units draw = tile.Draw(dense, lane, start + lane, group, r);
          T sums[4] = {};  // independent chains
          CAFFE_DEVICE_UNROLL
          for (int unit = 0; unit < kThreadUnits; ++unit) {
            draw.AddProduct(unit, tile.dy[r][unit], own.weights[unit], sums[unit % 4]);
          }
          shared.parts[warp][r][lane] += (sums[0] + sums[1]) + (sums[2] + sums[3]);
        }
      });
    }
    block.Phase([&](int thread, Registers&) {
      const int lane = thread % kWarpThreads;
      if (start + lane >= inputs) return;
      for (int r = thread / kWarpThreads; r < kTileRows && r < rows; r += kWarps) {
        T sum = 0;
        for (int warp = 0; warp < kWarps; ++warp) sum += shared.parts[warp][r][lane];
        dx[(first_row + r) * inputs + start + lane] =
            static_cast<T>(Units::Scale(dense.mask)) * sum;
      }
    });
  }
};

template <class Units, class T>
struct WeightDiffKernel {
  static constexpr int kThreads = kWarps * kWarpThreads;
  union Shared {
    struct {
      WarpTile<Units, T> tiles[kWarps];
      T x[kWarps][kTileRows][kWarpThreads];
    } in;
    T parts[kWarps][kThreadUnits][kWarpThreads];
  };
  struct Registers {
    T sums[kThreadUnits];
  };

  MaskedDense<T> dense;
  const T* dy;
  T* dweights;

  int64_t Blocks() const {
    return int64_t{CeilDiv(dense.shape.inputs, kWarpThreads)} *
           CeilDiv(dense.shape.units, kThreadUnits);
  }

  template <class Block>
  CAFFE_HOST_DEVICE void Run(Block& block) const {
    const DenseShape shape = dense.shape;
    const int strips = CeilDiv(shape.inputs, kWarpThreads);
    const int group = block.index / strips, start = block.index % strips * kWarpThreads;
    const int row_tiles = CeilDiv(shape.rows(), kTileRows);
    const int64_t inputs = shape.inputs;
    Shared& shared = block.shared;

    block.Phase([&](int, Registers& own) { own = {}; });
    for (int first_tile = 0; first_tile < row_tiles; first_tile += kWarps) {
      block.Phase([&](int thread, Registers&) {
        const int warp = thread / kWarpThreads, lane = thread % kWarpThreads;
        if (first_tile + warp >= row_tiles) return;
        const int first_row = (first_tile + warp) * kTileRows, column = start + lane;
        const int rows = column < inputs ? shape.rows() - first_row : 0;
        T x[kTileRows];
        LoadColumn(dense.x, first_row * inputs + column, shape.inputs, rows, x);
        shared.in.tiles[warp].Load(dense, dy, lane, column, group, first_row);
        CAFFE_DEVICE_UNROLL
        for (int r = 0; r < kTileRows; ++r) shared.in.x[warp][r][lane] = x[r];
      });
      block.Phase([&](int thread, Registers& own) {
        const int warp = thread / kWarpThreads, lane = thread % kWarpThreads;
        if (first_tile + warp >= row_tiles) return;
        const int rows = shape.rows() - (first_tile + warp) * kTileRows;
        const WarpTile<Units, T>& tile = shared.in.tiles[warp];
        CAFFE_DEVICE_NO_UNROLL
        for (int r = 0; r < kTileRows && r < rows; ++r) {
          const Units draw = tile.Draw(dense, lane, start + lane, group, r);
          const T input = shared.in.x[warp][r][lane];
          CAFFE_DEVICE_UNROLL
          for (int unit = 0; unit < kThreadUnits; ++unit) {
            draw.AddProduct(unit, tile.dy[r][unit], input, own.sums[unit]);
          }
        }
      });
    }
    block.Phase([&](int thread, Registers& own) {
      CAFFE_DEVICE_UNROLL
      for (int unit = 0; unit < kThreadUnits; ++unit) {
        shared.parts[thread / kWarpThreads][unit][thread % kWarpThreads] = own.sums[unit];
      }
    });
    block.Phase([&](int thread, Registers&) {
      constexpr int kShare = kThreadUnits / kWarps;
      const int first = thread / kWarpThreads * kShare, lane = thread % kWarpThreads;
      const int units = shape.units - group * kThreadUnits - first;
      if (start + lane >= inputs) return;
      const int64_t corner = (group * kThreadUnits + first) * inputs + start + lane;
      T totals[kShare];
      LoadColumn(dweights, corner, shape.inputs, units, totals);
      CAFFE_DEVICE_UNROLL
      for (int u = 0; u < kShare; ++u) {
        T sum = 0;
        for (int warp = 0; warp < kWarps; ++warp) sum += shared.parts[warp][first + u][lane];
        totals[u] += static_cast<T>(Units::Scale(dense.mask)) * sum;
      }
      StoreColumn(totals, dweights, corner, shape.inputs, units);
    });
  }
};

template <class Units, class T>
void LaunchBackward(const MaskedDense<T>& dense, const T* dy, T* dx, T* dweights) {
  if (dx) Launch(InputDiffKernel<Units, T>{dense, dy, dx});
  if (dweights) Launch(WeightDiffKernel<Units, T>{dense, dy, dweights});
}

}  // namespace

template <class T>
void MaskedDenseBackwardGpu(const MaskedDense<T>& dense, const T* dy, T* dx, T* dweights) {
  if (dense.mask.stir == Stir::kDrop) return LaunchBackward<DropUnits>(dense, dy, dx, dweights);
  LaunchBackward<GaussianUnits>(dense, dy, dx, dweights);
}

template void MaskedDenseBackwardGpu(const MaskedDense<float>&, const float*, float*, float*);
template void MaskedDenseBackwardGpu(const MaskedDense<double>&, const double*, double*, double*);

}  // namespace caffe::kernels
