// oneDNN multiplies matrices of middling size without packing them. Where its sums then step
// through rows that lie a multiple of 2 kB apart, those rows evict each other from the cache, and
// the product takes twice as long. Such rows are first moved apart, a slab at a time.

#include <algorithm>
#include <dnnl.hpp>
#include <vector>

#include "caffe/kernels/common/workspace.hpp"
#include "caffe/kernels/gemm/gemm.hpp"

namespace caffe::kernels {
namespace {

constexpr int kSlabRows = 256;

// `uses` is the number of products that each of its floats takes part in.
bool ShouldSpread(const GemmFactor& factor, int rows, int uses) {
  return factor.stride % 512 == 0 && std::min(rows, uses) >= 64;
}

// Not in the workspace, which may hold the factors.
GemmFactor Spread(GemmFactor slab, int rows, int columns, std::vector<float>& memory) {
  const size_t stride = RoundUp(columns, kCacheLineFloats) | kCacheLineFloats;
  memory.resize(std::max(memory.size(), rows * stride + kCacheLineFloats));
  float* copy =
      reinterpret_cast<float*>(RoundUp(uintptr_t(memory.data()), kCacheLineFloats * sizeof(float)));
#pragma omp parallel for schedule(static)
  for (int row = 0; row < rows; ++row) {
    std::copy_n(slab.values + row * slab.stride, columns, copy + row * stride);
  }
  return {copy, stride, slab.transposed};
}

}  // namespace

void StridedGemm(int m, int n, int k, float alpha, GemmFactor a, GemmFactor b, float beta, float* c,
                 size_t c_stride) {
  thread_local std::vector<float> a_memory, b_memory;
  const bool spreads_a = a.transposed && ShouldSpread(a, k, n);
  const bool spreads_b = !b.transposed && ShouldSpread(b, k, m);
  const int slab = spreads_a || spreads_b ? kSlabRows : k;
  for (int done = 0; done < k; done += slab) {
    const int depth = std::min(slab, k - done);
    GemmFactor left = a, right = b;
    left.values += done * (a.transposed ? a.stride : 1);
    right.values += done * (b.transposed ? 1 : b.stride);
    if (spreads_a) left = Spread(left, depth, m, a_memory);
    if (spreads_b) right = Spread(right, depth, n, b_memory);
    dnnl::error::wrap_c_api(dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m, n,
                                       depth, alpha, left.values, left.stride, right.values,
                                       right.stride, done ? 1 : beta, c, c_stride),
                            "oneDNN could not multiply two matrices");
  }
}

}  // namespace caffe::kernels
