#include <algorithm>

#include "caffe/kernels/common/gpu/floats.hpp"
#include "caffe/kernels/common/gpu/passes.hpp"
#include "caffe/kernels/elementwise/sums.hpp"

namespace caffe::kernels {
namespace sums_gpu {

using namespace gpu_floats;

// The terms that are not there have no values.
struct Sum {
  int count;
  float slope;
  float* y;
  Term<const float*> terms[kMostTermsGpu];

  CAFFE_HOST_DEVICE float Read(int i) const {
    float sum = terms[0].factor * terms[0].values[i];
    CAFFE_DEVICE_UNROLL
    for (size_t t = 1; t < kMostTermsGpu; ++t) {
      if (terms[t].values) sum = MulAdd(terms[t].factor, terms[t].values[i], sum);
    }
    return sum;
  }
  CAFFE_HOST_DEVICE void Write(int i, float sum) const { y[i] = Rectified(sum, slope); }
};

struct Share {
  int count;
  float slope;
  const float* y;
  float* dy;
  Term<float*> diffs[kMostTermsGpu];

  CAFFE_HOST_DEVICE float Read(int i) const {
    return slope == 1 ? dy[i] : RectifiedDiff(y[i], dy[i], slope);
  }
  CAFFE_HOST_DEVICE void Write(int i, float diff) const {
    if (slope != 1) dy[i] = diff;
    CAFFE_DEVICE_UNROLL
    for (size_t t = 0; t < kMostTermsGpu; ++t) {
      if (diffs[t].values) diffs[t].values[i] = diffs[t].factor * diff;
    }
  }
};

}  // namespace sums_gpu

void WeightedSumGpu(size_t count, const std::vector<Term<const float*>>& terms, float slope,
                    float* y) {
  Pass<sums_gpu::Sum> pass = {{static_cast<int>(count), slope, y, {}}};
  std::copy(terms.begin(), terms.end(), pass.work.terms);
  Launch(pass);
}

void WeightedSumBackwardGpu(size_t count, const float* y, float slope, float* dy,
                            const std::vector<Term<float*>>& diffs) {
  Pass<sums_gpu::Share> pass = {{static_cast<int>(count), slope, y, dy, {}}};
  std::copy(diffs.begin(), diffs.end(), pass.work.diffs);
  Launch(pass);
}

}  // namespace caffe::kernels
