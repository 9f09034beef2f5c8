#ifndef CAFFE_KERNELS_GEMM_CPU_ONEDNN_SUPPORT_HPP_
#define CAFFE_KERNELS_GEMM_CPU_ONEDNN_SUPPORT_HPP_

namespace caffe::kernels {

// On other processors the distributions' oneDNN mostly runs its reference code.
#ifdef __x86_64__
constexpr bool kOneDnnIsFast = true;
#else
constexpr bool kOneDnnIsFast = false;
#endif

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_GEMM_CPU_ONEDNN_SUPPORT_HPP_
