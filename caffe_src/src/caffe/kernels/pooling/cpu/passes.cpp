#include "caffe/kernels/pooling/cpu/passes.hpp"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>

#include "caffe/kernels/common/aligned_memory.hpp"
#include "caffe/kernels/pooling/cpu/layouts.hpp"
#include "caffe/kernels/pooling/cpu/routes.hpp"

namespace caffe::kernels {
namespace {

enum class Route { kLanes, kSorting, kOneByOne };

// This ignores the SIMD target and the thread count, which may change before backward.
template <typename T>
Route RouteOf(const PoolProblem<T>& problem) {
  const PoolGeometry& g = problem.geometry;
  // A tile holds a window's rows in full for every lane. Give up lanes where that would be both
  // large and larger than the input.
  const int64_t span = std::max(int64_t{g.rows.MostCells()} * g.cols.size, int64_t{g.cols.pooled});
  const bool fits = span <= (1 << 18) || span * 16 <= g.Cells();
  if (!UsesRanks(problem.reduction)) return fits ? Route::kLanes : Route::kOneByOne;
  // Rough cycles for each window. Ranking by pairs is quadratic but runs in all lanes.
  const double cells = g.MostCells();
  const bool sampled = Samples(problem.reduction);
  const double pairs = cells * cells * sizeof(T) / (sampled ? 128 : 64);
  const double sorting = 300 + cells + 8.0 * (sampled ? 8 : problem.table.depth);
  return fits && pairs < sorting ? Route::kLanes : Route::kSorting;
}

template <Reduction kReduction, typename T>
void PoolOneByOne(const PoolProblem<T>& problem, const PoolArrays<T>& arrays) {
  const PoolGeometry& g = problem.geometry;
  ForEachWindow(g, arrays, PoolThreads(g), [&](const WindowPlace& place) {
    if (arrays.forward()) {
      const auto pooled = scalar::ReduceAt<kReduction>(problem, arrays.input, place);
      arrays.output[place.index] = pooled.value;
      if (arrays.state) arrays.state[place.index] = pooled.state;
    } else if (place.size() > 0) {
      scalar::SpreadGradient<kReduction>(
          scalar::One<T>(), scalar::WindowAt(arrays.input, place),
          scalar::InputsAt<kReduction>(problem, place.index, place.row, place.col),
          PicksOneCell(kReduction) ? arrays.saved_state[place.index] : 0,
          arrays.output_diff[place.index], [&](scalar::Cell cell, T share) {
            arrays.input_diff[place.first_cell + cell.row * place.pitch + cell.col] += share;
          });
    }
  });
}

template <typename T>
void Pool(const PoolProblem<T>& problem, const PoolArrays<T>& arrays) {
  switch (RouteOf(problem)) {
    case Route::kLanes:
      return PoolInLanes(problem, arrays);
    case Route::kSorting:
      return PoolBySorting(problem, arrays);
    case Route::kOneByOne:
      WithReduction(problem.reduction, [&](auto reduction) {
        if constexpr (!UsesRanks(reduction())) PoolOneByOne<reduction()>(problem, arrays);
      });
  }
}

// The routes that take one window at a time work on planar copies.
template <typename T>
void PoolPlanarCopies(const PoolProblem<T>& problem, const PoolArrays<T>& arrays) {
  const PoolGeometry& g = problem.geometry;
  const int channels = arrays.channels, images = g.planes / channels;
  const std::unique_ptr<void, decltype(&std::free)> memory(
      AllocateAligned((size_t{2} * g.Cells() + g.Windows()) * sizeof(T)), std::free);
  if (!memory) throw std::bad_alloc();
  T* const input = static_cast<T*>(memory.get());
  T *const windows = input + g.Cells(), *const input_diff = windows + g.Windows();
  if (arrays.forward() || !arrays.saved_state) {
    TransposeEach({images, g.PlaneCells(), channels}, arrays.input, input);
  }
  if (arrays.forward()) {
    Pool<T>(problem, {input, windows, arrays.state, nullptr, nullptr, nullptr, 1});
    TransposeEach({images, channels, g.PlaneWindows()}, windows, arrays.output);
  } else {
    TransposeEach({images, g.PlaneWindows(), channels}, arrays.output_diff, windows);
    Pool<T>(problem, {input, nullptr, nullptr, arrays.saved_state, windows, input_diff, 1});
    TransposeEach({images, channels, g.PlaneCells()}, input_diff, arrays.input_diff);
  }
}

template <typename T>
void PoolInAnyLayout(const PoolProblem<T>& problem, const PoolArrays<T>& arrays) {
  if (arrays.channels == 1 || RouteOf(problem) == Route::kLanes) return Pool(problem, arrays);
  PoolPlanarCopies(problem, arrays);
}

}  // namespace

template <typename T>
size_t PoolStateWordsCpu(const PoolProblem<T>& problem) {
  const bool sorting = RouteOf(problem) == Route::kSorting;
  const size_t each = sorting ? SortingStateWords(problem) : LanesKeepState(problem);
  return each * problem.geometry.Windows();
}

template <typename T>
void PoolForwardCpu(const PoolProblem<T>& problem, const T* input, T* output, WordOf<T>* state,
                    int channels) {
  if (problem.geometry.Windows() == 0) return;
  if (PoolStateWordsCpu(problem) == 0) state = nullptr;
  PoolInAnyLayout<T>(problem, {input, output, state, nullptr, nullptr, nullptr, channels});
}

template <typename T>
void PoolMaskCpu(const PoolGeometry& g, const WordOf<T>* state, T* mask) {
#pragma omp parallel for num_threads(PoolThreads(g)) schedule(static)
  for (int plane = 0; plane < g.planes; ++plane) {
    for (int row = 0, index = plane * g.PlaneWindows(); row < g.rows.pooled; ++row) {
      for (int col = 0; col < g.cols.pooled; ++col, ++index) {
        const int position = static_cast<int>(state[index]);  // kNoCell becomes -1.
        mask[index] = position < 0 ? -1 : PlaceWindow(g, 0, row, col).CellAt(position);
      }
    }
  }
}

template <typename T>
void PoolBackwardCpu(const PoolProblem<T>& problem, const T* input, const WordOf<T>* state,
                     const T* output_diff, T* input_diff, int channels) {
  const PoolGeometry& g = problem.geometry;
  if (g.Windows() == 0 || g.Cells() == 0) {
    std::fill_n(input_diff, g.Cells(), T{0});
    return;
  }
  if (PoolStateWordsCpu(problem) == 0) state = nullptr;
  PoolInAnyLayout<T>(problem, {input, nullptr, nullptr, state, output_diff, input_diff, channels});
}

#define INSTANTIATE(T)                                                                           \
  template size_t PoolStateWordsCpu(const PoolProblem<T>&);                                      \
  template void PoolForwardCpu(const PoolProblem<T>&, const T*, T*, WordOf<T>*, int);            \
  template void PoolMaskCpu(const PoolGeometry&, const WordOf<T>*, T*);                          \
  template void PoolBackwardCpu(const PoolProblem<T>&, const T*, const WordOf<T>*, const T*, T*, \
                                int)
INSTANTIATE(float);
INSTANTIATE(double);

}  // namespace caffe::kernels
