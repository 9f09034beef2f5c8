#include "caffe/kernels/elementwise/curves.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/elementwise/cpu/curves.cpp"
#include <hwy/foreach_target.h>

#include "caffe/kernels/common/cpu/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

using namespace floats;

HWY_INLINE Vector Sigmoid(Vector x) {
  const Vector decay = DecayOf(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < Zeros(), decay, Splat(1)) / (Splat(1) + decay);
}

template <Curve::Kind kKind>
HWY_INLINE Vector Value(Vector x, Curve curve) {
  const Vector parameter = Splat(curve.parameter), second = Splat(curve.second);
  const Vector falling = hn::Neg(hn::Abs(x));
  if constexpr (kKind == Curve::kAbs) return hn::Abs(x);
  if constexpr (kKind == Curve::kLine) return hn::MulAdd(parameter, x, second);
  if constexpr (kKind == Curve::kClip)
    return hn::IfThenElse(x > parameter, hn::Min(x, second), parameter);
  if constexpr (kKind == Curve::kSigmoid) return Sigmoid(x);
  if constexpr (kKind == Curve::kSwish) return x * Sigmoid(parameter * x);
  if constexpr (kKind == Curve::kElu)
    return hn::IfThenElse(x > Zeros(), x, parameter * DecayLessOne(falling));
  if constexpr (kKind == Curve::kSoftplus) {
    return hn::IfThenZeroElse(x < Zeros(), x) + hn::Log1p(kFloats, DecayOf(falling));
  }
  const Vector less_one = DecayLessOne(falling + falling);
  return hn::CopySign(less_one / (less_one + Splat(2)), x);
}

template <Curve::Kind kKind>
HWY_INLINE Vector Slope(Vector x, Vector y, Curve curve) {
  const Vector one = Splat(1), parameter = Splat(curve.parameter);
  if constexpr (kKind == Curve::kAbs) return hn::IfThenZeroElse(x == Zeros(), hn::CopySign(one, x));
  if constexpr (kKind == Curve::kLine) return parameter;
  if constexpr (kKind == Curve::kClip) {
    return hn::IfThenElseZero(hn::And(x >= parameter, x <= Splat(curve.second)), one);
  }
  if constexpr (kKind == Curve::kSigmoid) return y * (one - y);
  if constexpr (kKind == Curve::kSwish)
    return hn::MulAdd(Sigmoid(parameter * x), one - parameter * y, parameter * y);
  if constexpr (kKind == Curve::kElu) return hn::IfThenElse(x > Zeros(), one, parameter + y);
  if constexpr (kKind == Curve::kSoftplus) return Sigmoid(x);
  return hn::NegMulAdd(y, y, one);
}

// Calls visit with the kind as a constant.
template <int kKind = 0, typename Visit>
HWY_INLINE void WithKind(Curve::Kind kind, Visit visit) {
  if (kind == kKind) return visit(std::integral_constant<Curve::Kind, Curve::Kind(kKind)>());
  if constexpr (kKind < Curve::kSoftplus) WithKind<kKind + 1>(kind, visit);
}

void Values(Curve curve, size_t size, const float* x, float* y) {
  WithKind(curve.kind, [&](auto kind) HWY_ATTR {
    ParallelForEachVector(size, [=](size_t i, size_t count) HWY_ATTR {
      StoreFirst(Value<decltype(kind)::value>(LoadFirst(x + i, count), curve), y + i, count);
    });
  });
}

void Diffs(Curve curve, size_t size, const float* x, const float* y, const float* dy, float* dx) {
  WithKind(curve.kind, [&](auto kind) HWY_ATTR {
    ParallelForEachVector(size, [=](size_t i, size_t count) HWY_ATTR {
      const Vector slope =
          Slope<decltype(kind)::value>(LoadFirst(x + i, count), LoadFirst(y + i, count), curve);
      StoreFirst(slope * LoadFirst(dy + i, count), dx + i, count);
    });
  });
}

}  // namespace
}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(Values);
HWY_EXPORT(Diffs);

void CurveForward(Curve curve, size_t count, const float* x, float* y) {
  HWY_DYNAMIC_DISPATCH(Values)(curve, count, x, y);
}

void CurveBackward(Curve curve, size_t count, const float* x, const float* y, const float* dy,
                   float* dx) {
  HWY_DYNAMIC_DISPATCH(Diffs)(curve, count, x, y, dy, dx);
}

}  // namespace caffe::kernels
#endif
