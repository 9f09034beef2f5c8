// Pooling's C interface, less each device's passes. Include its common/*/exports.hpp first.
#ifndef CAFFE_KERNELS_POOLING_EXPORTS_HPP_
#define CAFFE_KERNELS_POOLING_EXPORTS_HPP_

#include <algorithm>
#include <cstring>

#include "caffe/kernels/common/exports.hpp"
#include "caffe/kernels/pooling/problem.hpp"

namespace caffe::kernels {

// Forward saves `state_bytes` for backward. If that is more than one value's width for each window,
// both passes also do without it. So a caller that knows only the output's shape can allocate it.
struct PoolCall {
  PoolGeometry geometry;
  int method, training;
  uint32_t select_num;
  float p_a;
  int normalize_weights, is_double;
  int channels;  // Above 1, these are the last axis. pool_plan sets it to 1 if it must be.

  // Set by pool_plan.
  int64_t table_values, state_bytes, workspace_bytes;
  // Set by pool_table.
  RankTable<char> table;

  PoolOptions Options() const {
    return {static_cast<PoolMethod>(method), training != 0, select_num, p_a,
            normalize_weights != 0};
  }

  template <class T>
  RankWeights<T> Weights(BuffersOf<T>) const {
    return Options().weights<T>(geometry.MostCells());
  }

  template <class T>
  PoolProblem<T> Problem(BuffersOf<T>, uint64_t key) const {
    PoolProblem<T> problem = {geometry, Options().reduction(), {}, key};
    std::memcpy(&problem.table, &table, sizeof table);
    return problem;
  }

  // Sets `table_values`, and returns a problem that is good for its sizes alone.
  template <class T>
  PoolProblem<T> Plan(BuffersOf<T> as) {
    const RankWeights<T> weights = Weights(as);
    table_values = weights.values().size();
    const RankTable<T> view = weights.View(weights.values().data());
    return {geometry, Options().reduction(), {nullptr, nullptr, nullptr, view.live, view.depth}, 0};
  }
};

// Writes the table to `values` on the host. The passes will read it at `copy` on their device.
CAFFE_EXPORT(pool_table)(Queue, PoolCall* call, void* values, void* copy) {
  return Typed(call->is_double, [&](auto as) {
    const auto weights = call->Weights(as);
    std::copy(weights.values().begin(), weights.values().end(), as(values));
    const auto view = weights.View(as(copy));
    std::memcpy(&call->table, &view, sizeof view);
  });
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_POOLING_EXPORTS_HPP_
