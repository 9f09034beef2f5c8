#ifndef CAFFE_KERNELS_GEMM_CPU_ONEDNN_ENGINE_HPP_
#define CAFFE_KERNELS_GEMM_CPU_ONEDNN_ENGINE_HPP_

#include <dnnl.hpp>

namespace caffe::kernels {

inline const dnnl::engine& Cpu() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_GEMM_CPU_ONEDNN_ENGINE_HPP_
