#include "caffe/kernels/convolution/cpu/algorithms.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/convolution/cpu/finish.cpp"
#include <hwy/foreach_target.h>

#include "caffe/kernels/common/cpu/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

using namespace floats;

void FinishPlanes(const ConvolutionShape& shape, const ConvolutionForwardArgs& args, int begin,
                  int end) {
  const size_t pixels = shape.output_pixels();
#pragma omp parallel for collapse(2) if ((end - begin) * shape.output_size() >= kParallelFloats)
  for (int image = begin; image < end; ++image) {
    for (int c = 0; c < shape.out_channels; ++c) {
      float* plane = args.output + (size_t(image) * shape.out_channels + c) * pixels;
      const Vector scale = Splat(args.scale ? args.scale[c] : 1),
                   bias = Splat(args.bias ? args.bias[c] : 0);
      const Vector slope = Splat(args.slope);
      ForEachVector(0, pixels, [&](size_t i, size_t count) HWY_ATTR {
        StoreFirst(Rectified(hn::MulAdd(LoadFirst(plane + i, count), scale, bias), slope),
                   plane + i, count);
      });
    }
  }
}

}  // namespace
}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(FinishPlanes);

void FinishImages(const ConvolutionShape& shape, const ConvolutionForwardArgs& args, int begin,
                  int end) {
  HWY_DYNAMIC_DISPATCH(FinishPlanes)(shape, args, begin, end);
}

}  // namespace caffe::kernels
#endif
