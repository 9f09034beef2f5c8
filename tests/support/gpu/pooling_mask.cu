// Caffe's second top, which the C interface has no use for. kernels.py builds this with pooling.
#include "caffe/kernels/pooling/gpu/exports.cu"

namespace caffe::kernels {

CAFFE_EXPORT(pool_mask)(Queue queue, const PoolCall* call, void* x, void* y, void* mask) {
  return Run(queue, call->is_double, [&](auto as) {
    PoolForwardGpu(call->Problem(as, 0), as(x), as(y), nullptr, as(mask), nullptr);
  });
}

}  // namespace caffe::kernels
