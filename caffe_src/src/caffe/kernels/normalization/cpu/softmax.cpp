#include "caffe/kernels/normalization/softmax.hpp"

#include <algorithm>
#include <cmath>

#include "caffe/kernels/common/workspace.hpp"

namespace caffe::kernels {

void SoftmaxForward(size_t outer, size_t channels, size_t inner, const float* x, float* y) {
  // A line of positions goes at a time, so that memory is read in order.
  constexpr size_t kRun = kCacheLineFloats;
  const bool parallel = 8 * outer * channels * inner >= kParallelFloats;
#pragma omp parallel for collapse(2) schedule(static) if (parallel)
  for (size_t n = 0; n < outer; ++n) {
    for (size_t first = 0; first < inner; first += kRun) {
      const size_t count = std::min(kRun, inner - first), end = channels * inner;
      const float* in = x + n * end + first;
      float* out = y + n * end + first;
      float largest[kRun];
      double sums[kRun] = {};
      std::fill_n(largest, kRun, -INFINITY);
      for (size_t c = 0; c < end; c += inner) {
        for (size_t i = 0; i < count; ++i) largest[i] = std::max(largest[i], in[c + i]);
      }
      for (size_t c = 0; c < end; c += inner) {
        for (size_t i = 0; i < count; ++i) sums[i] += out[c + i] = std::exp(in[c + i] - largest[i]);
      }
      for (size_t c = 0; c < end; c += inner) {
        for (size_t i = 0; i < count; ++i) out[c + i] /= float(sums[i]);
      }
    }
  }
}

}  // namespace caffe::kernels
