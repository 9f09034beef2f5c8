#include "caffe/kernels/gemm/gemm.hpp"

#include "caffe/kernels/gemm/bfloat16.hpp"
#include "caffe/kernels/gemm/cpu/onednn_support.hpp"

namespace caffe::kernels {
namespace {

thread_local bool may_round = false;

bool Bfloat16Pays(double m, double n, double k) {
  // Small products are over before oneDNN has chosen its kernels.
  constexpr double kLeastProducts = 1 << 22;
  const double products = m * n * k;
  // The result counts too, or a bias would be rounded as a product of depth 1.
  return products >= kLeastProducts && Bfloat16Cost(products, m * k + k * n + m * n) < products;
}

}  // namespace

MixedProducts::MixedProducts(bool allowed) { may_round = allowed; }
MixedProducts::~MixedProducts() { may_round = false; }

// Debian's OpenBLAS falls back to older instruction sets on processors it does not know, and
// packs even a single row. oneDNN goes by the processor's features.
bool FastGemm(bool transpose_a, bool transpose_b, int m, int n, int k, float alpha, const float* a,
              const float* b, float beta, float* c) {
  if (!kOneDnnIsFast || m < 1 || n < 1 || k < 1) return false;
  if (may_round && alpha == 1 && (beta == 0 || beta == 1) && Bfloat16Pays(m, n, k)) {
    Bfloat16Gemm(transpose_a, transpose_b, m, n, k, a, b, beta == 1, c);
    return true;
  }
  if (!transpose_a && transpose_b && alpha == 1 && beta == 0 && m >= 12) {
    MultiplyByTransposed(m, n, k, a, b, c);
    return true;
  }
  StridedGemm(m, n, k, alpha, {a, size_t(transpose_a ? m : k), transpose_a},
              {b, size_t(transpose_b ? k : n), transpose_b}, beta, c, n);
  return true;
}

}  // namespace caffe::kernels
