// The CPU's side of common/exports.hpp.
#ifndef CAFFE_KERNELS_COMMON_CPU_EXPORTS_HPP_
#define CAFFE_KERNELS_COMMON_CPU_EXPORTS_HPP_

#include <omp.h>

#include "caffe/kernels/common/exports.hpp"

#define CAFFE_EXPORT(name) extern "C" const char* caffe_##name##_cpu
#define CAFFE_ON_DEVICE(Kernel) Kernel

namespace caffe::kernels::cpu_exports {

template <class Work>
const char* Run(Queue threads, bool is_double, Work work) {
  const int before = omp_get_max_threads();
  omp_set_num_threads(static_cast<int>(threads));
  const char* error = Typed(is_double, work);
  omp_set_num_threads(before);
  return error;
}

}  // namespace caffe::kernels::cpu_exports

using caffe::kernels::cpu_exports::Run;

#endif  // CAFFE_KERNELS_COMMON_CPU_EXPORTS_HPP_
