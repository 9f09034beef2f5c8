#include "caffe/kernels/common/cpu/exports.hpp"
// Keep this order.
#include "caffe/kernels/pooling/cpu/passes.hpp"
#include "caffe/kernels/pooling/exports.hpp"

namespace caffe::kernels {

CAFFE_EXPORT(pool_plan)(Queue, PoolCall* call) {
  return Typed(call->is_double, [&](auto as) {
    call->state_bytes = PoolStateWordsCpu(call->Plan(as)) * sizeof(*as(nullptr));
    call->workspace_bytes = 0;
  });
}

// `state` may be null if no backward follows.
CAFFE_EXPORT(pool_forward)
(Queue queue, const PoolCall* call, uint64_t key, void* x, void* y, void* state, void*) {
  return Run(queue, call->is_double, [&](auto as) {
    auto* const words = static_cast<WordOf<typename decltype(as)::T>*>(state);
    PoolForwardCpu(call->Problem(as, key), as(x), as(y), words, call->channels);
  });
}

CAFFE_EXPORT(pool_backward)
(Queue queue, const PoolCall* call, void* x, void* state, void* dy, void* dx, void*) {
  return Run(queue, call->is_double, [&](auto as) {
    auto* const words = static_cast<WordOf<typename decltype(as)::T>*>(state);
    PoolBackwardCpu(call->Problem(as, 0), as(x), words, as(dy), as(dx), call->channels);
  });
}

}  // namespace caffe::kernels
