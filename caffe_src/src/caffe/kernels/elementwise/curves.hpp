#ifndef CAFFE_KERNELS_ELEMENTWISE_CURVES_HPP_
#define CAFFE_KERNELS_ELEMENTWISE_CURVES_HPP_

#include <cstddef>

namespace caffe::kernels {

// The activations other than ReLU.
struct Curve {
  enum Kind { kSigmoid, kTanH, kElu, kSwish, kAbs, kClip, kLine, kSoftplus } kind;
  float parameter;   // ELU's alpha, Swish's beta, the clip's low end or the line's slope.
  float second = 0;  // The clip's high end or the line's offset.
};

// Both may work in place, where the derivative follows from y and the sign of x.
void CurveForward(Curve curve, size_t count, const float* x, float* y);
void CurveBackward(Curve curve, size_t count, const float* x, const float* y, const float* dy,
                   float* dx);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_ELEMENTWISE_CURVES_HPP_
