#include "caffe/kernels/common/gpu/exports.hpp"
// Keep this order.
#include "caffe/kernels/pooling/exports.hpp"
#include "caffe/kernels/pooling/gpu/passes.hpp"

namespace caffe::kernels {

CAFFE_EXPORT(pool_plan)(Queue queue, PoolCall* call) {
  return Run(queue, call->is_double, [&](auto as) {
    const auto problem = call->Plan(as);
    call->channels = 1;
    call->state_bytes = PicksOneCell(problem.reduction) * sizeof(int) * call->geometry.Windows();
    call->workspace_bytes = PoolWorkspaceBytesGpu(problem);
  });
}

// `state` may be null if no backward follows.
CAFFE_EXPORT(pool_forward)
(Queue queue, const PoolCall* call, uint64_t key, void* x, void* y, int* state, void* workspace) {
  return Run(queue, call->is_double, [&](auto as) {
    PoolForwardGpu(call->Problem(as, key), as(x), as(y), state, as(nullptr), workspace);
  });
}

CAFFE_EXPORT(pool_backward)
(Queue queue, const PoolCall* call, void* x, int* state, void* dy, void* dx, void* workspace) {
  return Run(queue, call->is_double, [&](auto as) {
    PoolBackwardGpu(call->Problem(as, 0), as(x), state, as(dy), as(dx), workspace);
  });
}

}  // namespace caffe::kernels
