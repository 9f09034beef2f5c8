// GPU kernels for any window: a thread for each window in forward, and for each cell in backward.
#ifndef CAFFE_KERNELS_POOLING_GPU_ANY_WINDOW_HPP_
#define CAFFE_KERNELS_POOLING_GPU_ANY_WINDOW_HPP_

#include <cstdint>

#include "caffe/kernels/pooling/scalar_math.hpp"

namespace caffe::kernels::pooling_gpu {
using namespace scalar;  // NOLINT: these kernels are that arithmetic plus indices.

template <typename T>
struct ForwardArguments {
  PoolProblem<T> problem;
  const T* input;
  T* output;
  int* picked;
  T* mask;

  template <Reduction kReduction>
  CAFFE_HOST_DEVICE void Write(int index, T value, int cell) const {
    output[index] = value;
    if (PicksOneCell(kReduction) && picked) picked[index] = cell;
    if (PicksOneCell(kReduction) && mask) mask[index] = static_cast<T>(cell);
  }

  // `position` counts the window's real cells, or is -1.
  template <Reduction kReduction>
  CAFFE_HOST_DEVICE void Write(const WindowPlace& place, T value, int position) const {
    const bool found = PicksOneCell(kReduction) && position >= 0;
    Write<kReduction>(place.index, value,
                      found ? place.CellAt(position) % problem.geometry.PlaneCells() : -1);
  }
};

template <typename T>
struct BackwardArguments {
  PoolProblem<T> problem;
  const T* input;
  const int* picked;
  const T* output_diff;
  T* input_diff;
};

template <Reduction kReduction, typename T>
CAFFE_HOST_DEVICE void ForwardWindow(const ForwardArguments<T>& args, const WindowPlace& place) {
  const auto pooled = ReduceAt<kReduction>(args.problem, args.input, place);
  args.template Write<kReduction>(place, pooled.value, static_cast<int>(pooled.state));
}

template <Reduction kReduction, typename T>
struct WindowForward {
  ForwardArguments<T> args;

  CAFFE_HOST_DEVICE void operator()(int64_t index) const {
    ForwardWindow<kReduction>(args, PlaceWindow(args.problem.geometry, static_cast<int>(index)));
  }
};

template <Reduction kReduction, typename T>
using MomentsOf = Moments<MeasureOf<kReduction, One<T>>, One<T>>;

// Runs before CellBackward for the weighted reductions, so that a share takes constant time.
template <Reduction kReduction, typename T>
struct SaveMoments {
  BackwardArguments<T> args;
  MomentsOf<kReduction, T>* moments;

  CAFFE_HOST_DEVICE void operator()(int64_t index) const {
    const WindowPlace place = PlaceWindow(args.problem.geometry, static_cast<int>(index));
    if (place.size() == 0) return;
    WithMoments<MeasureOf<kReduction, One<T>>>(
        One<T>(), WindowAt(args.input, place),
        [&](const auto& found, const auto&) { moments[index] = found; });
  }
};

// Adds a cell's shares of some consecutive windows, in their order. The first call that reaches a
// plane starts its cells from 0.
template <Reduction kReduction, typename T>
struct CellBackward {
  BackwardArguments<T> args;
  Interval windows;
  const MomentsOf<kReduction, T>* moments;
  const int* ranks;  // MostCells() for each of `windows`. If null, they are counted.

  CAFFE_HOST_DEVICE Interval Planes() const {
    const int each = args.problem.geometry.PlaneWindows();
    return {windows.begin / each, (windows.end - 1) / each + 1};
  }

  CAFFE_HOST_DEVICE void operator()(int64_t index) const {
    const PoolGeometry& g = args.problem.geometry;
    const int at = Planes().begin * g.PlaneCells() + static_cast<int>(index);
    const int plane = at / g.PlaneCells(), in_plane = at % g.PlaneCells();
    const int cell_row = in_plane / g.cols.size, cell_col = in_plane % g.cols.size;
    const Interval rows = g.rows.Windows(cell_row), cols = g.cols.Windows(cell_col);
    T sum = plane * g.PlaneWindows() < windows.begin ? args.input_diff[at] : 0;
    for (int row = rows.begin; row < rows.end; ++row) {
      for (int col = cols.begin; col < cols.end; ++col) {
        const WindowPlace place = PlaceWindow(g, plane, row, col);
        if (place.index < windows.begin || place.index >= windows.end) continue;
        const int r = cell_row - g.rows.Cells(row).begin, c = cell_col - g.cols.Cells(col).begin;
        sum += ShareOf(place, Cell{r, c, r * place.cols + c}, at, in_plane);
      }
    }
    args.input_diff[at] = sum;
  }

  CAFFE_HOST_DEVICE T ShareOf(const WindowPlace& place, Cell cell, int at, int in_plane) const {
    const PoolGeometry& g = args.problem.geometry;
    const T gradient = args.output_diff[place.index];
    if constexpr (PicksOneCell(kReduction)) {
      return args.picked[place.index] == in_plane ? gradient : 0;
    } else if constexpr (kReduction == Reduction::kAverage) {
      return gradient / AverageDivisor<T>(g, place.row, place.col);
    } else if constexpr (kReduction == Reduction::kRankWeighted) {
      const WordOf<T> rank =
          ranks ? ranks[(place.index - windows.begin) * g.MostCells() + cell.position]
                : RankCells(One<T>(), WindowAt(args.input, place))(cell, args.input[at]);
      return RankGradient(One<T>(), gradient, rank, place.size(), args.problem.table);
    } else {
      const auto& window = moments[place.index];
      return window.Gradient(gradient, args.input[at], window.measure.Mass(args.input[at]));
    }
  }
};

// Large rank windows are sorted, some at a time. Each has a segment of MostCells() entries.

template <typename T>
struct ListCells {
  PoolGeometry geometry;
  const T* input;
  int first_window;
  WordOf<T>* keys;
  int* positions;
  int* segment_starts;

  CAFFE_HOST_DEVICE void operator()(int64_t index) const {
    const int length = geometry.MostCells(), entry = static_cast<int>(index);
    const int segment = entry / length, position = entry % length;
    const WindowPlace place = PlaceWindow(geometry, first_window + segment);
    keys[entry] = position < place.size() ? RankKey(input[place.CellAt(position)]) : ~WordOf<T>{0};
    positions[entry] = position;
    if (entry == 0) segment_starts[0] = 0;
    if (position == 0) segment_starts[segment + 1] = entry + length;
  }
};

struct InvertOrder {
  int length;
  const int* order;
  int* ranks;

  CAFFE_HOST_DEVICE void operator()(int64_t index) const {
    const int entry = static_cast<int>(index), rank = entry % length;
    ranks[entry - rank + order[entry]] = rank;
  }
};

template <Reduction kReduction, typename T>
struct SortedForward {
  ForwardArguments<T> args;
  int first_window;
  const int *order, *ranks;

  CAFFE_HOST_DEVICE void operator()(int64_t segment) const {
    const PoolProblem<T>& problem = args.problem;
    const WindowPlace place =
        PlaceWindow(problem.geometry, first_window + static_cast<int>(segment));
    const int64_t start = segment * problem.geometry.MostCells();
    if (place.size() == 0) return args.template Write<kReduction>(place, 0, -1);
    if constexpr (Samples(kReduction)) {
      const T draw = WindowDraw(problem.key, place.index, place.col);
      const int position = order[start + DrawRank(One<T>(), draw, place.size(), problem.table)];
      const bool poisoned = IsNaN(args.input[place.CellAt(order[start])]);
      args.template Write<kReduction>(
          place, poisoned ? kNaN<T> : args.input[place.CellAt(position)], poisoned ? -1 : position);
    } else {
      const auto rank_of = [&](Cell cell, T) -> WordOf<T> { return ranks[start + cell.position]; };
      args.output[place.index] =
          CarefulRankSum(One<T>(), WindowAt(args.input, place), rank_of, problem.table);
    }
  }
};

}  // namespace caffe::kernels::pooling_gpu

#endif  // CAFFE_KERNELS_POOLING_GPU_ANY_WINDOW_HPP_
