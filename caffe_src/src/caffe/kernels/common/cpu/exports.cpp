#include "caffe/kernels/common/cpu/exports.hpp"

#include "caffe/kernels/common/runtime.hpp"

namespace caffe::kernels {

CAFFE_EXPORT(set_simd_target)(Queue, const char* name) {
  return Guarded([&] { SetSimdTarget(name); });
}

}  // namespace caffe::kernels
