#ifndef CAFFE_KERNELS_ELEMENTWISE_CURVES_HPP_
#define CAFFE_KERNELS_ELEMENTWISE_CURVES_HPP_

#include <cstddef>

namespace caffe::kernels {

// The smooth activations.
struct Curve {
  enum Kind { kSigmoid, kTanH, kElu, kSwish, kSoftplus } kind;
  float parameter;  // ELU's alpha or Swish's beta.
};

// Both may work in place, where the derivative follows from y and the sign of x.
void CurveForward(Curve curve, size_t count, const float* x, float* y);
void CurveBackward(Curve curve, size_t count, const float* x, const float* y, const float* dy,
                   float* dx);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_ELEMENTWISE_CURVES_HPP_
