#include "caffe/kernels/elementwise/weight_update.hpp"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/elementwise/cpu/weight_update.cpp"
#include <hwy/foreach_target.h>

#include "caffe/kernels/common/cpu/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

using namespace floats;

// The history of a dead unit decays into the denormal numbers and sticks there, where many
// processors are a hundred times slower.
HWY_INLINE Vector Flushed(Vector value) {
  return hn::IfThenZeroElse(hn::Abs(value) < Splat(std::numeric_limits<float>::min()), value);
}

HWY_INLINE Vector Average(Vector history, float decay, Vector value) {
  return Flushed(hn::MulAdd(Splat(decay), history, Splat(1 - decay) * value));
}

template <UpdateRule kRule>
HWY_INLINE Vector Step(const WeightUpdate& u, Vector gradient, Vector& first, Vector& second) {
  const Vector rate = Splat(u.rate), delta = Splat(u.delta), momentum = Splat(u.momentum);
  if constexpr (kRule == UpdateRule::kSgd || kRule == UpdateRule::kNesterov) {
    const Vector carried = momentum * first;
    first = Flushed(hn::MulAdd(rate, gradient, carried));
    return kRule == UpdateRule::kSgd ? first : hn::MulSub(Splat(1 + u.momentum), first, carried);
  } else if constexpr (kRule == UpdateRule::kAdam) {
    first = Average(first, u.momentum, gradient);
    second = Average(second, u.square_decay, gradient * gradient);
    return rate * (first / (hn::Sqrt(second) + delta));
  } else if constexpr (kRule == UpdateRule::kAdaDelta) {
    first = Average(first, u.momentum, gradient * gradient);
    const Vector step = gradient * hn::Sqrt((second + delta) / (first + delta));
    second = Average(second, u.momentum, step * step);
    return rate * step;
  } else {
    first = kRule == UpdateRule::kAdaGrad ? hn::MulAdd(gradient, gradient, first)
                                          : Average(first, u.momentum, gradient * gradient);
    return rate * (gradient / (hn::Sqrt(first) + delta));
  }
}

template <UpdateRule kRule>
void Apply(const WeightUpdate u, size_t size, float* weights, float* diff, float* history,
           float* second_history) {
  constexpr bool kHasSecond = kRule == UpdateRule::kAdam || kRule == UpdateRule::kAdaDelta;
  ParallelForEachVector(size, [=](size_t i, size_t count) HWY_ATTR {
    const Vector weight = LoadFirst(weights + i, count);
    Vector gradient = LoadFirst(diff + i, count) * Splat(u.gradient_scale);
    if (u.l2_decay != 0) gradient = hn::MulAdd(Splat(u.l2_decay), weight, gradient);
    if (u.l1_decay != 0) {
      const Vector sign = hn::IfThenZeroElse(weight == Zeros(), hn::CopySign(Splat(1), weight));
      gradient = hn::MulAdd(Splat(u.l1_decay), sign, gradient);
    }
    Vector first = LoadFirst(history + i, count);
    Vector second = kHasSecond ? LoadFirst(second_history + i, count) : Zeros();
    Vector step = Step<kRule>(u, gradient, first, second);
    if (u.shrink != 0) step = hn::MulAdd(Splat(u.shrink), weight, step);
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

void UpdateWeights(const WeightUpdate& update, size_t count, float* weights, float* diff,
                   float* history, float* second_history) {
  HWY_DYNAMIC_DISPATCH(ApplyRule)(update, count, weights, diff, history, second_history);
}

}  // namespace caffe::kernels
#endif
