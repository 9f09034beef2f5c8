#ifndef CAFFE_GPU_PRODUCT_PRECISION_HPP_
#define CAFFE_GPU_PRODUCT_PRECISION_HPP_

#include "caffe/common.hpp"
#include "caffe/proto/caffe.pb.h"

namespace caffe {

// While one exists for MIXED, this thread's cuBLAS products may use TF32.
class ProductPrecision {
 public:
  explicit ProductPrecision(Precision precision)
      : handle_(precision == MIXED ? Caffe::cublas_handle() : nullptr) {
    if (handle_) CUBLAS_CHECK(cublasSetMathMode(handle_, CUBLAS_TF32_TENSOR_OP_MATH));
  }
  ~ProductPrecision() {
    if (handle_) cublasSetMathMode(handle_, CUBLAS_DEFAULT_MATH);
  }

 private:
  const cublasHandle_t handle_;

  DISABLE_COPY_AND_ASSIGN(ProductPrecision);
};

}  // namespace caffe

#endif  // CAFFE_GPU_PRODUCT_PRECISION_HPP_
