// Pooling with one plane in each SIMD lane. Transposing costs a few shuffles for each value, and in
// return all geometry is scalar: any window, stride, padding and plane size fills the vectors.
// Where the channels are the last axis, they are the lanes, and nothing is transposed.
#include <omp.h>

#include <vector>

#include "caffe/kernels/common/workspace.hpp"
#include "caffe/kernels/pooling/cpu/channel_schedule.hpp"
#include "caffe/kernels/pooling/cpu/routes.hpp"
#include "caffe/kernels/pooling/cpu/schedule.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/pooling/cpu/lanes.cpp"
#include <hwy/foreach_target.h>
// Keep this order.
#include <hwy/highway.h>

#include "caffe/kernels/common/cpu/philox-inl.h"
#include "caffe/kernels/pooling/cpu/windows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace pooling {

// An array this large will have left the caches before anything reads it.
constexpr int64_t kUncachedBytes = 16 << 20;

// Neighbouring output columns whose windows have the same width.
struct ColumnRun {
  int first, windows, first_cell, cols, padded_cols;
};

std::vector<ColumnRun> ColumnRuns(const PoolAxis& axis) {
  std::vector<ColumnRun> runs;
  bool previous_whole = false;
  for (int col = 0; col < axis.pooled; ++col) {
    const Interval cells = axis.Cells(col);
    const bool whole = cells.size() == axis.kernel;
    if (whole && previous_whole) {
      ++runs.back().windows;
    } else {
      runs.push_back({col, 1, cells.begin, cells.size(), axis.PaddedLength(col)});
    }
    previous_whole = whole;
  }
  return runs;
}

template <typename T>
class LanePooling {
  using D = ScalableTag<T>;
  static constexpr int kWidth = kLanes<T>;
  static_assert(kWidth <= kMostLanes);

 public:
  LanePooling(const PoolProblem<T>& problem, const PoolArrays<T>& arrays)
      : problem_(problem),
        g_(problem.geometry),
        arrays_(arrays),
        column_runs_(ColumnRuns(g_.cols)),
        kernels_(WithReduction(problem.reduction,
                               [&](auto reduction) HWY_ATTR {
                                 using Kernels = RunKernels<T>;
                                 return arrays.forward()
                                            ? Kernels::template For<reduction(), true>(false)
                                            : Kernels::template For<reduction(), false>(
                                                  arrays.saved_state);
                               })),
        input_span_(std::max(g_.rows.MostCells() * g_.cols.size, 1)),
        input_tile_(TileCells<T>(input_span_) * kWidth),
        output_tile_(TileCells<T>(g_.cols.pooled) * kWidth) {}

  // Two input tiles, three output tiles and a window's ranks.
  int64_t ScratchValues() const {
    const int64_t ranked = UsesRanks(problem_.reduction) ? g_.MostCells() : 0;
    return 2 * input_tile_ + 3 * output_tile_ + 2 * ranked * kWidth;
  }

  HWY_NOINLINE void Forward(const LaneGroup& group, T* scratch) const {
    const Interval rows = group.rows;
    LaneReader<T> input(arrays_.input, g_.Cells(),
                        InputStream(group, g_.rows.Cells(rows.begin).begin,
                                    g_.rows.Cells(rows.end - 1).end, InputTile(scratch, 0)));
    const auto writer = [&](T* array, int tile, bool bypass_cache) {
      const auto stream = OutputStream(group, rows, OutputTile(scratch, tile));
      return LaneWriter<T>(array, stream, stream.begin, false, bypass_cache);
    };
    LaneWriter<T> output = writer(arrays_.output, 0, Uncached(g_.Windows()));
    LaneWriter<T> state = writer(reinterpret_cast<T*>(arrays_.state), 1, Uncached(g_.Cells()));
    T* const draws = OutputTile(scratch, 2);
    WindowRun<T> run = NewRun(scratch);
    ForEachRow(group, rows, [&](int row, int64_t cell, int64_t end_cell, int64_t window) HWY_ATTR {
      const T* const inputs = cell < end_cell ? input.Cells(cell, end_cell) : nullptr;
      T* const outputs = output.Cells(window, window + g_.cols.pooled);
      T* const states = state.Cells(window, window + g_.cols.pooled);
      if (Samples(problem_.reduction)) Draw(group, window, draws);
      for (const ColumnRun& columns : column_runs_) {
        const int64_t at = int64_t{columns.first} * kWidth;
        if (!Aim(run, row, columns)) {
          std::memset(outputs + at, 0, sizeof(T) * kWidth * columns.windows);
          std::memset(states + at, 0xFF, sizeof(T) * kWidth * columns.windows);  // kNoCell
          continue;
        }
        run.input = inputs + int64_t{columns.first_cell} * kWidth;
        run.draws = draws + at;
        run.output = outputs + at;
        run.state = states + at;
        kernels_(run);
      }
    });
    output.Finish();
    state.Finish();
  }

  // A band writes the input rows from its first window's to the next band's, and so also visits
  // the windows above that reach into them. Every cell adds its shares in row-major order.
  HWY_NOINLINE void Backward(const LaneGroup& group, T* scratch) const {
    const PoolAxis& axis = g_.rows;
    const Interval rows = {std::max(group.rows.begin - axis.Overlaps(), 0), group.rows.end};
    const LaneStream<T> cells = InputStream(group, axis.Cells(rows.begin).begin,
                                            axis.Cells(rows.end - 1).end, InputTile(scratch, 0));
    const int end_row = rows.end == axis.pooled ? axis.size : axis.Cells(rows.end).begin;
    LaneReader<T> input(arrays_.input, g_.Cells(), cells);
    LaneWriter<T> input_diff(
        arrays_.input_diff,
        InputStream(group, axis.Cells(group.rows.begin).begin, end_row, InputTile(scratch, 1)),
        cells.begin, true, Uncached(g_.Cells()));
    LaneReader<T> output_diff(arrays_.output_diff, g_.Windows(),
                              OutputStream(group, rows, OutputTile(scratch, 0)));
    LaneReader<T> state(reinterpret_cast<const T*>(arrays_.saved_state), g_.Windows(),
                        OutputStream(group, rows, OutputTile(scratch, 1)));
    const bool has_state = arrays_.saved_state != nullptr;
    const bool reads_input = !has_state && problem_.reduction != Reduction::kAverage;
    WindowRun<T> run = NewRun(scratch);
    run.packed_ranks = has_state;
    ForEachRow(group, rows, [&](int row, int64_t cell, int64_t end_cell, int64_t window) HWY_ATTR {
      if (cell == end_cell) return;
      const int64_t end_window = window + g_.cols.pooled;
      T* const input_diffs = input_diff.Cells(cell, end_cell);
      const T* const output_diffs = output_diff.Cells(window, end_window);
      // What the reduction ignores points at any tile of the right shape.
      const T* const inputs = reads_input ? input.Cells(cell, end_cell) : input_diffs;
      const T* const states = has_state ? state.Cells(window, end_window) : output_diffs;
      for (const ColumnRun& columns : column_runs_) {
        if (!Aim(run, row, columns)) continue;
        run.input = inputs + int64_t{columns.first_cell} * kWidth;
        run.input_diff = input_diffs + int64_t{columns.first_cell} * kWidth;
        run.output_diff = output_diffs + int64_t{columns.first} * kWidth;
        run.saved_state = states + int64_t{columns.first} * kWidth;
        kernels_(run);
      }
    });
    input_diff.Finish();
  }

 private:
  static bool Uncached(int64_t values) { return values * int64_t{sizeof(T)} >= kUncachedBytes; }

  T* InputTile(T* scratch, int index) const { return scratch + index * input_tile_; }
  T* OutputTile(T* scratch, int index) const {
    return InputTile(scratch, 2) + index * output_tile_;
  }

  LaneStream<T> InputStream(const LaneGroup& group, int first_row, int end_row, T* tile) const {
    const int64_t first = int64_t{group.first_plane} * g_.rows.size + first_row;
    const int64_t end = int64_t{group.first_plane + group.planes - 1} * g_.rows.size + end_row;
    return {group.input_offset, first * g_.cols.size, end * g_.cols.size, tile,
            input_span_,        arrays_.channels,     group.first_channel};
  }

  LaneStream<T> OutputStream(const LaneGroup& group, Interval rows, T* tile) const {
    const int64_t first = int64_t{group.first_plane} * g_.rows.pooled + rows.begin;
    const int64_t end = int64_t{group.first_plane + group.planes - 1} * g_.rows.pooled + rows.end;
    return {group.output_offset, first * g_.cols.pooled, end * g_.cols.pooled, tile,
            g_.cols.pooled,      arrays_.channels,       group.first_channel};
  }

  // Calls visit(output row, its first input cell, the end of its cells, its first window).
  template <class Visit>
  HWY_INLINE void ForEachRow(const LaneGroup& group, Interval rows, Visit visit) const {
    for (int64_t plane = group.first_plane; plane < group.first_plane + group.planes; ++plane) {
      for (int row = rows.begin; row < rows.end; ++row) {
        const Interval cells = g_.rows.Cells(row);
        visit(row, (plane * g_.rows.size + cells.begin) * g_.cols.size,
              (plane * g_.rows.size + cells.end) * g_.cols.size,
              (plane * g_.rows.pooled + row) * g_.cols.pooled);
      }
    }
  }

  WindowRun<T> NewRun(T* scratch) const {
    WindowRun<T> run = {};
    run.pitch = g_.cols.size;
    run.stride = g_.cols.stride;
    run.scratch = OutputTile(scratch, 3);
    run.table = problem_.table;
    return run;
  }

  // False if the windows are empty.
  HWY_INLINE bool Aim(WindowRun<T>& run, int row, const ColumnRun& columns) const {
    run.windows = columns.windows;
    run.rows = g_.rows.Cells(row).size();
    run.cols = columns.cols;
    run.divisor = static_cast<T>(g_.rows.PaddedLength(row)) * static_cast<T>(columns.padded_cols);
    return run.rows > 0 && run.cols > 0;
  }

  // WindowDraw for one output row in every lane.
  HWY_NOINLINE void Draw(const LaneGroup& group, int64_t first_window, T* draws) const {
    const Rebind<uint32_t, D> du;
    if (arrays_.channels > 1) {  // From counting images to counting planes.
      first_window += (first_window - first_window % g_.PlaneWindows()) * (arrays_.channels - 1);
    }
    const auto offsets = BitCast(du, LoadU(Rebind<int32_t, D>(), group.output_offset));
    for (int col = 0; col < g_.cols.pooled; col += kDrawsPerCounter) {
      const auto counter = Add(offsets, Set(du, static_cast<uint32_t>(first_window + col)));
      const auto words =
          PhiloxLanes(du, problem_.key,
                      PhiloxVectors<Rebind<uint32_t, D>>{{counter, Zero(du), Zero(du), Zero(du)}});
      for (int slot = 0; slot < kDrawsPerCounter; ++slot) {
        const auto uniform = UniformFromWords(du, words.word[slot]);
        T* const to = draws + int64_t{col + slot} * kWidth;
        if constexpr (sizeof(T) == 4) {
          Store(uniform, D(), to);
        } else {
          Store(PromoteTo(D(), uniform), D(), to);
        }
      }
    }
  }

  const PoolProblem<T>& problem_;
  const PoolGeometry g_;
  const PoolArrays<T> arrays_;
  const std::vector<ColumnRun> column_runs_;
  const RunKernels<T> kernels_;
  const int64_t input_span_, input_tile_, output_tile_;
};

template <typename T, class Schedule>
void PoolBy(const Schedule& schedule, const PoolProblem<T>& problem, const PoolArrays<T>& arrays) {
  const LanePooling<T> pooling(problem, arrays);
  const int threads = std::min(PoolThreads(problem.geometry), schedule.groups());
  const int64_t each = pooling.ScratchValues() + 1024;  // Clear of the neighbour's prefetches.
  T* const scratch = reinterpret_cast<T*>(Workspace(each * threads * sizeof(T) / sizeof(float)));
#pragma omp parallel for num_threads(threads) schedule(static)
  for (int index = 0; index < schedule.groups(); ++index) {
    T* const mine = scratch + each * omp_get_thread_num();
    if (arrays.forward()) {
      pooling.Forward(schedule.Group(index), mine);
    } else {
      pooling.Backward(schedule.Group(index), mine);
    }
  }
}

template <typename T>
void Pool(const PoolProblem<T>& problem, const PoolArrays<T>& arrays) {
  const PoolGeometry& g = problem.geometry;
  if (arrays.channels == 1) {
    return PoolBy(LaneSchedule(g, kLanes<T>, PoolThreads(g)), problem, arrays);
  }
  PoolBy(ChannelSchedule(g, arrays.channels, kLanes<T>, PoolThreads(g)), problem, arrays);
}

}  // namespace pooling

void PoolFloatInLanes(const PoolProblem<float>& problem, const PoolArrays<float>& arrays) {
  pooling::Pool(problem, arrays);
}

void PoolDoubleInLanes(const PoolProblem<double>& problem, const PoolArrays<double>& arrays) {
  pooling::Pool(problem, arrays);
}

}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(PoolFloatInLanes);
HWY_EXPORT(PoolDoubleInLanes);

void PoolInLanes(const PoolProblem<float>& problem, const PoolArrays<float>& arrays) {
  HWY_DYNAMIC_DISPATCH(PoolFloatInLanes)(problem, arrays);
}

void PoolInLanes(const PoolProblem<double>& problem, const PoolArrays<double>& arrays) {
  HWY_DYNAMIC_DISPATCH(PoolDoubleInLanes)(problem, arrays);
}

}  // namespace caffe::kernels
#endif
