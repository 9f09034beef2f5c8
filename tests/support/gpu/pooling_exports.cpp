// The GPU pooling launchers behind a C interface. nvcc builds this for a device, and a C++ compiler
// for the simulated grid.
#include <algorithm>
#include <cstdint>

#include "caffe/kernels/pooling/gpu/passes.cu"

using namespace caffe::kernels;

struct Problem {
  uint64_t key;
  PoolGeometry geometry;
  int method, training;
  uint32_t select_num;
  float p_a;
  int normalize_weights, is_double;
  void* table;  // A copy on the device of what pool_table gives.
};

namespace {

// Calls use(a zero of the problem's type, its weights, the kernels' view of it).
template <class Use>
auto With(const Problem* p, Use use) {
  const PoolOptions options = {static_cast<PoolMethod>(p->method), p->training != 0, p->select_num,
                               p->p_a, p->normalize_weights != 0};
  const auto call = [&](auto zero) {
    using T = decltype(zero);
    const RankWeights<T> weights = options.weights<T>(p->geometry.MostCells());
    const RankTable<T> table = weights.View(static_cast<const T*>(p->table));
    return use(zero, weights, PoolProblem<T>{p->geometry, options.reduction(), table, p->key});
  };
  return p->is_double ? call(0.0) : call(0.0f);
}

}  // namespace

extern "C" {

// sizes[0] receives the table's length, and sizes[1] the workspace's bytes.
void pool_sizes(const Problem* p, int64_t* sizes) {
  With(p, [&](auto, const auto& weights, const auto& problem) {
    sizes[0] = weights.values().size();
    sizes[1] = PoolWorkspaceBytesGpu(problem);
  });
}

// Writes to host memory.
void pool_table(const Problem* p, void* table) {
  With(p, [&](auto zero, const auto& weights, const auto&) {
    std::copy(weights.values().begin(), weights.values().end(),
              static_cast<decltype(zero)*>(table));
  });
}

void pool_forward(const Problem* p, void* x, void* y, int* picked, void* mask, void* workspace) {
  With(p, [&](auto zero, const auto&, const auto& problem) {
    using T = decltype(zero);
    PoolForwardGpu<T>(problem, static_cast<T*>(x), static_cast<T*>(y), picked,
                      static_cast<T*>(mask), workspace);
  });
}

void pool_backward(const Problem* p, void* x, int* picked, void* dy, void* dx, void* workspace) {
  With(p, [&](auto zero, const auto&, const auto& problem) {
    using T = decltype(zero);
    PoolBackwardGpu<T>(problem, static_cast<T*>(x), picked, static_cast<T*>(dy),
                       static_cast<T*>(dx), workspace);
  });
}
}
