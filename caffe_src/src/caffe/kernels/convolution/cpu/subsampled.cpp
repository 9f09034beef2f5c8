// A strided 1x1 convolution is a plain one on the pixels that it reads.

#include <algorithm>
#include <vector>

#include "caffe/kernels/common/workspace.hpp"
#include "caffe/kernels/convolution/cpu/algorithms.hpp"

namespace caffe::kernels {
namespace {

ConvolutionShape Dense(ConvolutionShape shape) {
  for (ConvolutionAxis* axis : {&shape.y, &shape.x}) *axis = {axis->output(), 1, 1, 0, 1};
  return shape;
}

// Not the workspace, which the plain convolution uses meanwhile.
float* Pixels(size_t count) {
  thread_local std::vector<float> pixels;
  if (pixels.size() < count) pixels.resize(count);
  return pixels.data();
}

// Calls visit(offset of a plane, offset of its subsample).
template <typename Visit>
void ForEachPlane(const ConvolutionShape& s, Visit visit) {
  const size_t planes = size_t(s.batch) * s.in_channels, whole = s.input_pixels(),
               part = s.output_pixels();
#pragma omp parallel for schedule(static) if (planes * part >= kParallelFloats / 4)
  for (size_t plane = 0; plane < planes; ++plane) visit(plane * whole, plane * part);
}

void Gather(const ConvolutionShape& s, const float* input, float* pixels) {
  const int rows = s.y.output(), columns = s.x.output();
  ForEachPlane(s, [=](size_t whole, size_t part) {
    for (int y = 0; y < rows; ++y, whole += size_t(s.y.stride) * s.x.input, part += columns) {
      for (int x = 0; x < columns; ++x) pixels[part + x] = input[whole + size_t(x) * s.x.stride];
    }
  });
}

void Scatter(const ConvolutionShape& s, const float* pixels, float* input) {
  const int rows = s.y.output(), columns = s.x.output();
  ForEachPlane(s, [=](size_t whole, size_t part) {
    std::fill_n(input + whole, s.input_pixels(), 0.0f);
    for (int y = 0; y < rows; ++y, whole += size_t(s.y.stride) * s.x.input, part += columns) {
      for (int x = 0; x < columns; ++x) input[whole + size_t(x) * s.x.stride] = pixels[part + x];
    }
  });
}

void Forward(const ConvolutionShape& shape, const ConvolutionForwardArgs& args) {
  const ConvolutionShape dense = Dense(shape);
  float* pixels = Pixels(dense.batch * dense.input_size());
  Gather(shape, args.input, pixels);
  ConvolutionForwardArgs plain = args;
  plain.input = pixels;
  ChooseConvolution(dense, false, args.kept).forward(dense, plain);
}

void Backward(const ConvolutionShape& shape, const ConvolutionBackwardArgs& args) {
  const ConvolutionShape dense = Dense(shape);
  const size_t count = dense.batch * dense.input_size();
  float* pixels = Pixels(2 * count);
  if (args.weight_diff) Gather(shape, args.input, pixels);
  ConvolutionBackwardArgs plain = args;
  plain.input = pixels;
  if (args.input_diff) plain.input_diff = pixels + count;
  ChooseConvolution(dense, false, false).backward(dense, plain);
  if (args.input_diff) Scatter(shape, plain.input_diff, args.input_diff);
}

}  // namespace

const ConvolutionAlgorithm kSubsampledConvolution = {"subsampled", Forward, Backward};

}  // namespace caffe::kernels
