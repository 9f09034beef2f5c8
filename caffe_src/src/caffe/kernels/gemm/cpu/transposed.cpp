// C' = B A': only A, the batch, is rearranged. B, the weights, streams through once per strip.

#include <omp.h>

#include <numeric>

#include "caffe/kernels/gemm/gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/gemm/cpu/transposed.cpp"
#include <hwy/foreach_target.h>

#include "caffe/kernels/gemm/cpu/products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

using namespace products;

constexpr int kStrip = 64;
constexpr int kDepth = 1024;
constexpr size_t kParallelProducts = 1 << 19;

void TransposedProduct(int m, int n, int k, const float* a, const float* b, float* c) {
  const int threads = size_t(m) * n * k < kParallelProducts ? 1 : omp_get_max_threads();
  const size_t strips = CeilDiv(m, kStrip);
  const int shares = strips >= 8 * size_t(threads) ? 1 : threads / std::gcd(strips, threads);
  const int share = RoundUp(CeilDiv(n, shares), kLanes);
  const size_t thread_size = size_t(kDepth + share) * kStrip;
  float* workspace = Workspace(threads * thread_size);
#pragma omp parallel for collapse(2) schedule(static) if (threads > 1)
  for (int first = 0; first < n; first += share) {
    for (int row = 0; row < m; row += kStrip) {
      float* strip = workspace + omp_get_thread_num() * thread_size;
      float* sums = strip + kDepth * kStrip;
      const int rows = std::min(kStrip, m - row), outputs = std::min(share, n - first);
      for (int done = 0; done < k; done += kDepth) {
        const int depth = std::min(kDepth, k - done);
        TransposeToPadded(a + size_t(row) * k + done, k, rows, depth, strip, kStrip);
        Multiply(RealProduct{outputs, int(RoundUp(rows, kLanes)), depth,
                             b + size_t(first) * k + done, size_t(k), strip, kStrip, sums, kStrip,
                             done > 0, nullptr});
      }
      TransposeFromPadded(sums, kStrip, rows, outputs, c + size_t(row) * n + first, n);
    }
  }
}

}  // namespace
}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(TransposedProduct);

void MultiplyByTransposed(int m, int n, int k, const float* a, const float* b, float* c) {
  HWY_DYNAMIC_DISPATCH(TransposedProduct)(m, n, k, a, b, c);
}

}  // namespace caffe::kernels
#endif
