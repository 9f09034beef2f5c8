// Backward on the GPU for small windows, without atomics.
#ifndef CAFFE_KERNELS_POOLING_GPU_BACKWARD_HPP_
#define CAFFE_KERNELS_POOLING_GPU_BACKWARD_HPP_

#include <cstdint>

#include "caffe/kernels/pooling/gpu/strip.hpp"

namespace caffe::kernels::pooling_gpu {

// One axis of TileBackward's tiles, in steps of one stride.
struct TileAxis {
  int tiles, owned, halo;

  TileAxis(const PoolAxis& axis, int most) {
    const int steps = CeilDiv(axis.size + axis.pad, axis.stride);
    halo = steps <= most ? 0 : axis.Overlaps();
    tiles = CeilDiv(steps, most - halo);
    owned = CeilDiv(steps, tiles);
  }
  CAFFE_HOST_DEVICE int Windows() const { return halo + owned; }
};

// A block owns a tile of the input. It puts the gradient of every cell of every window that reaches
// the tile in shared memory; then each input cell adds its shares in a fixed order.
template <Reduction kReduction, class Shape, typename T>
struct TileBackward {
  static constexpr int kThreads = 256;
  // Rows half a bank cycle apart serve the even and the odd columns of a warp at once.
  static constexpr int kSlots = kThreads * Shape::kStripWindows + 16;
  struct Shared {
    T shares[Shape::kCells * kSlots];
    T weights[Shape::kCells];
  };
  struct Registers {};

  BackwardArguments<T> args;
  TileAxis cols, rows;
  int strip_rows, planes;
  Lattice tiles, strips, owned_cells;

  explicit TileBackward(const BackwardArguments<T>& arguments)
      : args(arguments),
        cols(args.problem.geometry.cols, Shape::kStride > 0 ? 64 : 32),
        rows(args.problem.geometry.rows, kThreads / cols.Windows() * Shape::kStripWindows),
        strip_rows(CeilDiv(rows.Windows(), Shape::kStripWindows)),
        planes(kThreads / (strip_rows * cols.Windows())),
        tiles(rows.tiles, cols.tiles),
        strips(strip_rows, cols.Windows()),
        owned_cells(CeilDiv(rows.owned, Shape::kStripWindows),
                    cols.owned * args.problem.geometry.cols.stride) {}

  int64_t Blocks() const {
    return int64_t{CeilDiv(args.problem.geometry.planes, planes)} * rows.tiles * cols.tiles;
  }

  template <class Block>
  CAFFE_HOST_DEVICE void Run(Block& block) const {
    const Coordinates tile = tiles.At(block.index);
    const Coordinates origin = {tile.plane * planes, tile.row * rows.owned, tile.col * cols.owned};
    const int present = Least(planes, args.problem.geometry.planes - origin.plane);
    if constexpr (kReduction == Reduction::kRankWeighted) {
      block.Phase([&](int thread, Registers&) {
        if (thread < Shape::kCells)
          block.shared.weights[thread] = args.problem.table.weight[thread];
      });
    }
    block.Phase([&](int thread, Registers&) {
      const Coordinates strip = strips.At(thread);
      if (strip.plane < present) Spread(origin, strip, block.shared);
    });
    block.Phase([&](int thread, Registers&) {
      const int count = present * owned_cells.rows.value * owned_cells.cols.value;
      for (int i = thread; i < count; i += kThreads)
        Collect(origin, owned_cells.At(i), block.shared);
    });
  }

 private:
  CAFFE_HOST_DEVICE int Slot(int plane, int row, int col) const {
    return (plane * strip_rows * Shape::kStripWindows + row) * cols.Windows() + col;
  }

  CAFFE_HOST_DEVICE void Spread(Coordinates origin, Coordinates local, Shared& shared) const {
    constexpr bool kReadsInput = !PicksOneCell(kReduction) && kReduction != Reduction::kAverage;
    local.row *= Shape::kStripWindows;
    const int col = origin.col - cols.halo + local.col;
    Strip<Shape, T> strip(args.problem.geometry,
                          {origin.plane + local.plane, origin.row - rows.halo + local.row, col});
    T gradients[Shape::kStripWindows];
    int picked[Shape::kStripWindows];
    Unroll<Shape::kStripWindows>([&](int i) {
      gradients[i] = strip.Has(i) ? args.output_diff[strip.OutputIndex(i)] : 0;
      picked[i] = PicksOneCell(kReduction) && strip.Has(i) ? args.picked[strip.OutputIndex(i)] : -1;
    });
    if (kReadsInput) strip.Load(args.input);
    PoolProblem<T> problem = args.problem;
    problem.table.weight = shared.weights;
    const auto inputs = [&](int i) { return InputsAt<kReduction>(problem, 0, strip.Row(i), col); };
    Unroll<Shape::kStripWindows>([&](int i) {
      const int slot = Slot(local.plane, local.row + i, local.col);
      const auto put = [&](Cell cell, T share) {
        shared.shares[cell.position * kSlots + slot] = share;
      };
      if (PicksOneCell(kReduction) || !strip.Has(i)) {
        Unroll<Shape::kCells>([&](int position) {
          const int cell = strip.CellIndex(i, position / Shape::kSide, position % Shape::kSide);
          shared.shares[position * kSlots + slot] =
              PicksOneCell(kReduction) && cell == picked[i] ? gradients[i] : 0;
        });
      } else {
        SpreadGradient<kReduction>(One<T>(), strip.Window(i), inputs(i), 0, gradients[i], put);
      }
    });
    const int careful_windows = kReadsInput && strip.NeedsCare() ? Shape::kStripWindows : 0;
    CAFFE_DEVICE_NO_UNROLL
    for (int i = 0; i < careful_windows; ++i) {
      if (!strip.Has(i) || strip.Place(i).size() == 0) continue;
      const int slot = Slot(local.plane, local.row + i, local.col);
      const int first = strip.FirstRealPosition(i);
      SpreadGradient<kReduction>(
          One<T>(), WindowAt(args.input, strip.Place(i)), inputs(i), 0,
          args.output_diff[strip.OutputIndex(i)], [&](Cell cell, T share) {
            shared.shares[(first + cell.row * Shape::kSide + cell.col) * kSlots + slot] = share;
          });
    }
  }

  // Writes a strip's height of one input column. local.row counts strips, and local.col cells.
  CAFFE_HOST_DEVICE void Collect(Coordinates origin, Coordinates local,
                                 const Shared& shared) const {
    constexpr int kBack = (Shape::kSide - 1) / (Shape::kStride > 0 ? Shape::kStride : 1);
    const PoolAxis down = Shape::Known(args.problem.geometry.rows);
    const PoolAxis across = Shape::Known(args.problem.geometry.cols);
    const int col = across.Start(origin.col) + local.col;
    if (col < 0 || col >= across.size) return;
    local.row *= Shape::kStripWindows;
    const uint32_t cells_in = local.col, col_offset = cells_in % across.stride;
    const int last_col = cols.halo + cells_in / across.stride;
    const int top = down.Start(origin.row + local.row);
    const int end = Least(down.size, down.Start(origin.row + rows.owned));
    const uint32_t first_line = (origin.plane + local.plane) * down.size;
    const int first_slot = col_offset * kSlots + Slot(local.plane, rows.halo + local.row, last_col);
    // The cell lies `offset` rows into the strip's window i, the last that holds it.
    const auto collect = [&](int i, int offset) {
      const int row = top + i * down.stride + offset;
      if (row < 0 || row >= end) return;
      T sum = 0;
      Unroll<(kBack + 1) * (kBack + 1)>([&](int step) {
        const int up = kBack - step / (kBack + 1), left = kBack - step % (kBack + 1);
        const int cell_row = offset + up * down.stride, cell_col = left * across.stride;
        if (cell_row >= down.kernel || static_cast<int>(col_offset) + cell_col >= across.kernel)
          return;
        if ((up > i && up - i > rows.halo + local.row) || (left > 0 && left > last_col)) return;
        sum += shared.shares[first_slot + (cell_row * Shape::kSide + cell_col) * kSlots +
                             (i - up) * cols.Windows() - left];
      });
      args.input_diff[(first_line + row) * across.size + col] = sum;
    };
    if constexpr (Shape::kStride > 0) {
      Unroll<Shape::kStripWindows * Shape::kStride>(
          [&](int r) { collect(r / Shape::kStride, r % Shape::kStride); });
    } else {
      for (int offset = 0; offset < down.stride; ++offset) collect(0, offset);
    }
  }
};

}  // namespace caffe::kernels::pooling_gpu

#endif  // CAFFE_KERNELS_POOLING_GPU_BACKWARD_HPP_
