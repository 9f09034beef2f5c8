#include <cfloat>

#include "caffe/kernels/common/gpu/floats.hpp"
#include "caffe/kernels/common/gpu/passes.hpp"
#include "caffe/kernels/elementwise/weight_update.hpp"

namespace caffe::kernels {
namespace update_gpu {

using namespace gpu_floats;

#define CAFFE_LANES_FUNCTION CAFFE_HOST_DEVICE
#include "caffe/kernels/elementwise/update_math-inl.h"
#undef CAFFE_LANES_FUNCTION

template <UpdateRule kRule>
struct Update : BlobUpdate {
  struct Values {
    float weight, diff, first, second;
  };

  CAFFE_HOST_DEVICE Values Read(int i) const {
    return {weights[i], diff[i], history[i], HasSecondHistory(kRule) ? second_history[i] : 0};
  }
  CAFFE_HOST_DEVICE void Write(int i, Values v) const {
    const float step = Step<kRule>(update, v.weight, v.diff, v.first, v.second);
    weights[i] = v.weight - step, diff[i] = step, history[i] = v.first;
    if (HasSecondHistory(kRule)) second_history[i] = v.second;
  }
};

template <UpdateRule kRule>
void Apply(const std::vector<BlobUpdate>& blobs) {
  std::vector<Update<kRule>> updates;
  for (const BlobUpdate& blob : blobs) {
    if (blob.update.rule == kRule) updates.push_back({blob});
  }
  LaunchPasses(updates);
}

}  // namespace update_gpu

void UpdateWeightsGpu(const std::vector<BlobUpdate>& blobs) {
  using update_gpu::Apply;
  for (const auto apply :
       {Apply<UpdateRule::kSgd>, Apply<UpdateRule::kNesterov>, Apply<UpdateRule::kAdaGrad>,
        Apply<UpdateRule::kRmsProp>, Apply<UpdateRule::kAdaDelta>, Apply<UpdateRule::kAdam>}) {
    apply(blobs);
  }
}

}  // namespace caffe::kernels
