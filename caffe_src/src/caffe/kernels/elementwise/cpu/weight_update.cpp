#include "caffe/kernels/elementwise/weight_update.hpp"

#include <cfloat>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/elementwise/cpu/weight_update.cpp"
#include <hwy/foreach_target.h>

#include "caffe/kernels/common/cpu/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

using namespace floats;

#define CAFFE_LANES_FUNCTION HWY_INLINE
#include "caffe/kernels/elementwise/update_math-inl.h"
#undef CAFFE_LANES_FUNCTION

template <UpdateRule kRule>
void Apply(const WeightUpdate u, size_t size, float* weights, float* diff, float* history,
           float* second_history) {
  constexpr bool kHasSecond = HasSecondHistory(kRule);
  ParallelForEachVector(size, [=](size_t i, size_t count) HWY_ATTR {
    const Vector weight = LoadFirst(weights + i, count);
    Vector first = LoadFirst(history + i, count);
    Vector second = kHasSecond ? LoadFirst(second_history + i, count) : Zeros();
    const Vector step = Step<kRule>(u, weight, LoadFirst(diff + i, count), first, second);
    StoreFirst(first, history + i, count);
    if (kHasSecond) StoreFirst(second, second_history + i, count);
    StoreFirst(step, diff + i, count);
    StoreFirst(weight - step, weights + i, count);
  });
}

void ApplyRule(const WeightUpdate& update, size_t count, float* weights, float* diff,
               float* history, float* second_history) {
  constexpr std::array kInOrder = {Apply<UpdateRule::kSgd>,      Apply<UpdateRule::kNesterov>,
                                   Apply<UpdateRule::kAdaGrad>,  Apply<UpdateRule::kRmsProp>,
                                   Apply<UpdateRule::kAdaDelta>, Apply<UpdateRule::kAdam>};
  kInOrder[static_cast<int>(update.rule)](update, count, weights, diff, history, second_history);
}

}  // namespace
}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(ApplyRule);

void UpdateWeights(const std::vector<BlobUpdate>& blobs) {
  for (const auto& [update, count, weights, diff, history, second_history] : blobs) {
    HWY_DYNAMIC_DISPATCH(ApplyRule)(update, count, weights, diff, history, second_history);
  }
}

}  // namespace caffe::kernels
#endif
