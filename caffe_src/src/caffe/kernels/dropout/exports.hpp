// Dropout's C interface. Include a device's common/*/exports.hpp first.
#ifndef CAFFE_KERNELS_DROPOUT_EXPORTS_HPP_
#define CAFFE_KERNELS_DROPOUT_EXPORTS_HPP_

#include "caffe/kernels/common/exports.hpp"
#include "caffe/kernels/dropout/dropout.hpp"

namespace caffe::kernels {

CAFFE_EXPORT(dropout)
(Queue queue, bool is_double, uint64_t key, double rate, int64_t count, void* in, void* out) {
  return Run(queue, is_double,
             [&](auto as) { CAFFE_ON_DEVICE(Dropout)({key, rate}, count, as(in), as(out)); });
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_DROPOUT_EXPORTS_HPP_
