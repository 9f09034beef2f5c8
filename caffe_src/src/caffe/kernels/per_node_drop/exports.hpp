// PerNodeDrop's C interface. Include a device's common/*/exports.hpp first.
#ifndef CAFFE_KERNELS_PER_NODE_DROP_EXPORTS_HPP_
#define CAFFE_KERNELS_PER_NODE_DROP_EXPORTS_HPP_

#include <climits>

#include "caffe/kernels/common/exports.hpp"
#include "caffe/kernels/per_node_drop/bias.hpp"
#include "caffe/kernels/per_node_drop/fixed_mask.hpp"
#include "caffe/kernels/per_node_drop/local_noise.hpp"
#include "caffe/kernels/per_node_drop/product.hpp"

namespace caffe::kernels {

struct DenseCall {
  uint64_t key;
  double rate;
  int is_gaussian, is_double;
  DenseShape shape;
  KeptBits kept;

  PerNodeMask Mask() const { return {key, rate, is_gaussian ? Stir::kGaussian : Stir::kDrop}; }

  template <class T>
  MaskedDense<T> Dense(T* x, T* weights) const {
    return {Mask(), shape, kept, x, weights};
  }
};

// What holds for any batch.
struct DenseLimits {
  // A DROP mask has `kept_groups` rows of bits for each sample. Up to `kept_rows` may be kept.
  int64_t kept_groups, kept_rows, row_words;
  int64_t fused_fixed_rows;
};

CAFFE_EXPORT(dense_limits)(Queue, int units, int inputs, DenseLimits* limits) {
  const DenseShape tallest = {1, 1, INT_MAX, inputs};
  *limits = {CeilDiv(units, kBitsPerWord), KeptBits::GroupsWithinBudget(tallest),
             KeptBits::RowWords(tallest), kMostFusedFixedRows};
  return nullptr;
}

CAFFE_EXPORT(dense_forward)
(Queue queue, const DenseCall* call, void* x, void* weights, void* bias, void* y) {
  return Run(queue, call->is_double, [&](auto as) {
    CAFFE_ON_DEVICE(MaskedDenseForward)(call->Dense(as(x), as(weights)), as(bias), as(y));
  });
}

// Sets `dx`, and adds to `dweights` and `dbias`. Each may be null.
CAFFE_EXPORT(dense_backward)
(Queue queue, const DenseCall* call, void* x, void* weights, void* dy, void* dx, void* dweights,
 void* dbias) {
  return Run(queue, call->is_double, [&](auto as) {
    const auto dense = call->Dense(as(x), as(weights));
    CAFFE_ON_DEVICE(MaskedDenseBackward)(dense, as(dy), as(dx), as(dweights));
    if (dbias) CAFFE_ON_DEVICE(AddBiasGradient)(call->shape, as(dy), as(dbias));
  });
}

CAFFE_EXPORT(apply_mask)(Queue queue, const DenseCall* call, bool adds, void* in, void* out) {
  const MaskShape shape = {call->shape.samples, call->shape.units, call->shape.inputs};
  const Write write = adds ? Write::kAdd : Write::kAssign;
  return Run(queue, call->is_double, [&](auto as) {
    CAFFE_ON_DEVICE(ApplyMask)(call->Mask(), shape, as(in), write, as(out));
  });
}

// Adds to `y`, and sets `slope`. All three are (samples, units).
CAFFE_EXPORT(add_local_noise)
(Queue queue, const DenseCall* call, void* variance, void* slope, void* y) {
  const MaskShape shape = {1, call->shape.samples, call->shape.units};
  return Run(queue, call->is_double, [&](auto as) {
    using T = typename decltype(as)::T;
    CAFFE_ON_DEVICE(ApplyMask)<T>(call->Mask(), shape, nullptr, Write::kAssign, as(slope));
    const AddLocalNoise<T> step = {as(variance), as(slope), as(y)};
    CAFFE_ON_DEVICE(ForEachElement)(int64_t{shape.units} * shape.inputs, step);
  });
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_PER_NODE_DROP_EXPORTS_HPP_
