// The ways in which the CPU pools. passes.cpp chooses between them.
#ifndef CAFFE_KERNELS_POOLING_CPU_ROUTES_HPP_
#define CAFFE_KERNELS_POOLING_CPU_ROUTES_HPP_

#include <omp.h>

#include <algorithm>
#include <cstdint>

#include "caffe/kernels/pooling/scalar_math.hpp"

namespace caffe::kernels {

// Forward sets `output` and, if it is wanted, `state`. Backward sets the next three.
template <typename T>
struct PoolArrays {
  const T* input;
  T* output;
  WordOf<T>* state;
  const WordOf<T>* saved_state;
  const T* output_diff;
  T* input_diff;
  int channels;  // Above 1, they are the last axis. Only the lanes take that layout.

  bool forward() const { return input_diff == nullptr; }
};

// Waking other threads costs more than a small job.
inline int PoolThreads(const PoolGeometry& g) {
  const int64_t work = int64_t{g.Windows()} * g.MostCells() + g.Cells();
  return static_cast<int>(std::clamp<int64_t>(work / 16384, 1, omp_get_max_threads()));
}

// One plane or band of rows in each SIMD lane. The state is one word for each window, if any.
void PoolInLanes(const PoolProblem<float>& problem, const PoolArrays<float>& arrays);
void PoolInLanes(const PoolProblem<double>& problem, const PoolArrays<double>& arrays);

template <typename T>
bool LanesKeepState(const PoolProblem<T>& problem) {
  return PicksOneCell(problem.reduction) ||
         (UsesRanks(problem.reduction) && problem.geometry.MostCells() <= scalar::kMostPackedRanks);
}

// The rank reductions on large windows, by selecting and sorting the cells that have weight.
void PoolBySorting(const PoolProblem<float>& problem, const PoolArrays<float>& arrays);
void PoolBySorting(const PoolProblem<double>& problem, const PoolArrays<double>& arrays);

// The words of state for each window: the picked cell, or the cells that have weight in rank order.
// If those would outgrow the input there are none, and backward sorts again.
template <typename T>
int SortingStateWords(const PoolProblem<T>& problem) {
  const PoolGeometry& g = problem.geometry;
  if (PicksOneCell(problem.reduction)) return 1;
  return int64_t{g.Windows()} * problem.table.depth <= 2 * int64_t{g.Cells()} ? problem.table.depth
                                                                              : 0;
}

// Calls visit(place) from several threads. In backward, one thread has all the windows of a plane,
// whose gradient starts at 0.
template <typename T, class Visit>
void ForEachWindow(const PoolGeometry& g, const PoolArrays<T>& arrays, int threads, Visit visit) {
  const int windows = arrays.forward() ? 1 : g.PlaneWindows();
#pragma omp parallel for num_threads(threads) schedule(static)
  for (int job = 0; job < g.Windows() / windows; ++job) {
    if (!arrays.forward()) std::fill_n(arrays.input_diff + job * g.PlaneCells(), g.PlaneCells(), 0);
    for (int i = 0; i < windows; ++i) visit(PlaceWindow(g, job * windows + i));
  }
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_POOLING_CPU_ROUTES_HPP_
