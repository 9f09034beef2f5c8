#ifndef CAFFE_KERNELS_GEMM_GEMM_HPP_
#define CAFFE_KERNELS_GEMM_GEMM_HPP_

#include <cstddef>

namespace caffe::kernels {

// C = alpha op(A) op(B) + beta C on dense row-major matrices; C is m by n. Returns false, having
// done nothing, where the BLAS library is the faster choice.
bool FastGemm(bool transpose_a, bool transpose_b, int m, int n, int k, float alpha, const float* a,
              const float* b, float beta, float* c);

// While one exists that is `allowed`, this thread's FastGemm rounds its factors to bfloat16
// wherever that is faster.
class MixedProducts {
 public:
  explicit MixedProducts(bool allowed);
  ~MixedProducts();
  MixedProducts(const MixedProducts&) = delete;
};

// A row-major matrix as it lies in memory, and whether a product takes its transpose.
struct GemmFactor {
  const float* values;
  size_t stride;
  bool transposed = false;
};

// C = alpha A B + beta C, by oneDNN; C is m by n.
void StridedGemm(int m, int n, int k, float alpha, GemmFactor a, GemmFactor b, float beta, float* c,
                 size_t c_stride);

// C = A B', the forward pass of a dense layer, without a packed copy of B.
void MultiplyByTransposed(int m, int n, int k, const float* a, const float* b, float* c);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_GEMM_GEMM_HPP_
