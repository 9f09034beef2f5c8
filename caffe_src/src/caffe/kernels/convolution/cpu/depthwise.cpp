// Depthwise convolution with a channel in each lane, so that any plane size, stride and dilation
// fills the vectors.

#include <omp.h>

#include <algorithm>
#include <vector>

#include "caffe/kernels/convolution/cpu/algorithms.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/convolution/cpu/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "caffe/kernels/convolution/cpu/canvas-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

using namespace canvases;

// Offsets into a canvas and into a group's weights.
struct Tap {
  ptrdiff_t cell, weight;
};
using Taps = std::vector<Tap>;

// Cells that lie `step` floats apart.
struct Cells {
  float* first;
  size_t step;
};

template <int kCount>
HWY_INLINE void SumTaps(const Taps& taps, const float* weights, const Finish& finish, Cells from,
                        Cells to, int count) {
  for (; count >= kCount;
       count -= kCount, from.first += kCount * from.step, to.first += kCount * to.step) {
    Vector sums[kCount];
    CAFFE_UNROLLED for (int i = 0; i < kCount; ++i) sums[i] = Zeros();
    for (const Tap tap : taps) {
      const Vector weight = Load(weights + tap.weight);
      const float* cells = from.first + tap.cell;
      CAFFE_UNROLLED for (int i = 0; i < kCount; ++i) {
        sums[i] = hn::MulAdd(weight, Load(cells + i * from.step), sums[i]);
      }
    }
    CAFFE_UNROLLED for (int i = 0; i < kCount; ++i) Store(finish(sums[i]), to.first + i * to.step);
  }
  if constexpr (kCount > 1) {
    if (count > 0) SumTaps<kCount / 2>(taps, weights, finish, from, to, count);
  }
}

class Depthwise {
 public:
  explicit Depthwise(const ConvolutionShape& s)
      : shape_(s),
        groups_(CeilDiv(s.groups, kLanes)),
        input_(s.y.input + 2 * s.y.pad, s.x.input + 2 * s.x.pad, s.x.pad),
        weights_(s.taps() * kLanes, groups_) {
    for (int tap = 0; tap < s.taps(); ++tap) {
      const int y = tap / s.x.kernel * s.y.dilation, x = tap % s.x.kernel * s.x.dilation;
      taps_.push_back({ptrdiff_t(y * input_.row_stride) + x * kLanes, tap * kLanes});
    }
  }

  void Forward(const ConvolutionForwardArgs& args) {
    const ConvolutionAxis y = shape_.y, x = shape_.x;
    Canvas input = input_, output(y.output(), x.output(), 0);
    Arrays<> memory(input.size() + output.size(), omp_get_max_threads());
    PlaceInWorkspace(weights_, memory);
#pragma omp parallel firstprivate(input, output)
    {
      input.Open(memory.get(omp_get_thread_num()));
      output.cells = input.cells + input.size();
      ArrangeWeights(args.weights);
#pragma omp for collapse(2) schedule(guided) nowait
      for (int image = 0; image < shape_.batch; ++image) {
        for (int group = 0; group < groups_; ++group) {
          const int c = group * kLanes;
          const Finish finish(args, c, shape_.groups);
          input.Draw(Images::Input(shape_, args.input), image, c, -y.pad, y.input + y.pad);
          for (int row = 0, width = x.output(); row < output.rows; ++row) {
            SumTaps<8>(taps_, weights_.get(group), finish,
                       {input.At(row * y.stride, 0), size_t(x.stride) * kLanes},
                       {output.At(row, 0), kLanes}, width);
          }
          output.Save(Images::Output(shape_, args.output), image, c, 0, output.rows);
        }
      }
    }
  }

  void Backward(const ConvolutionBackwardArgs& args) {
    const ConvolutionAxis y = shape_.y, x = shape_.x;
    const int above = Margin(y), tasks = shape_.batch * groups_;
    Canvas input = input_, input_diff(y.input, x.input, 0),
           diff(DiffLength(y), DiffLength(x), Margin(x));
    const std::vector<Taps> phases = Phases(diff);
    Arrays<> memory(input.size() + input_diff.size() + diff.size(), omp_get_max_threads());
    // For each image and group: the gradients of the taps, and then that of the bias.
    Arrays<> sums((shape_.taps() + 1) * kLanes, args.weight_diff ? tasks : 0);
    PlaceInWorkspace(weights_, memory, sums);
#pragma omp parallel firstprivate(input, input_diff, diff)
    {
      input.Open(memory.get(omp_get_thread_num()));
      diff.Open(input.cells + input.size());
      input_diff.cells = diff.cells + diff.size();
      if (args.input_diff) ArrangeWeights(args.weights);
#pragma omp for schedule(guided)
      for (int task = 0; task < tasks; ++task) {
        const int image = task / groups_, group = task % groups_, c = group * kLanes;
        diff.Draw(Images::Output(shape_, args.output_diff), image, c, -above, diff.rows - above);
        if (args.weight_diff) {
          input.Draw(Images::Input(shape_, args.input), image, c, -y.pad, y.input + y.pad);
          SumOverPixels(input, diff, sums.get(task));
        }
        if (!args.input_diff) continue;
        SumInputDiff(phases, weights_.get(group), diff, input_diff);
        input_diff.Save(Images::Input(shape_, args.input_diff), image, c, 0, y.input);
      }
      if (args.weight_diff) AddUpImages(sums, args);
    }
  }

 private:
  // The zeros before the output's gradient, and its length with all the zeros that an input reads.
  static int Margin(const ConvolutionAxis& a) {
    return std::max(a.extent() - 1 - a.pad, 0) / a.stride;
  }
  static int DiffLength(const ConvolutionAxis& a) {
    return Margin(a) + std::max(a.output(), (a.input - 1 + a.pad) / a.stride + 1);
  }

  Planes Filters(const float* weights, int group) const {
    const size_t taps = shape_.taps();
    return {weights + group * kLanes * taps, taps, shape_.groups - group * kLanes, taps, taps};
  }

  void ArrangeWeights(const float* weights) const {
#pragma omp for schedule(static)
    for (int group = 0; group < groups_; ++group) {
      ToCells(Filters(weights, group), weights_.get(group), shape_.taps() * kLanes);
    }
  }

  // Which taps reach an input pixel depends on its place within a stride: its phase.
  std::vector<Taps> Phases(const Canvas& diff) const {
    const ConvolutionAxis y = shape_.y, x = shape_.x;
    std::vector<Taps> phases(y.stride * x.stride);
    for (size_t phase = 0; phase < phases.size(); ++phase) {
      for (int tap = 0; tap < shape_.taps(); ++tap) {
        const int down = phase / x.stride + y.pad - tap / x.kernel * y.dilation;
        const int right = phase % x.stride + x.pad - tap % x.kernel * x.dilation;
        if (down % y.stride != 0 || right % x.stride != 0) continue;
        const int row = Margin(y) + down / y.stride, column = Margin(x) + right / x.stride;
        phases[phase].push_back({row * ptrdiff_t(diff.row_stride) + column * kLanes, tap * kLanes});
      }
    }
    return phases;
  }

  HWY_NOINLINE void SumInputDiff(const std::vector<Taps>& phases, const float* weights,
                                 const Canvas diff, const Canvas to) const {
    const int down = shape_.y.stride, right = shape_.x.stride;
    const Finish plain({}, 0, 0);
    for (int row = 0; row < down; ++row) {
      for (int column = 0; column < right; ++column) {
        const int count = (shape_.x.input - column + right - 1) / right;
        for (int y = row, from = 0; y < to.rows; y += down, ++from) {
          SumTaps<8>(phases[row * right + column], weights, plain, {diff.At(from, 0), kLanes},
                     {to.At(y, column), size_t(right) * kLanes}, count);
        }
      }
    }
  }

  HWY_NOINLINE void SumOverPixels(const Canvas input, const Canvas diff, float* result) const {
    constexpr int kTogether = 9;
    const ConvolutionAxis y = shape_.y, x = shape_.x;
    const int taps = shape_.taps(), rows = y.output(), columns = x.output(), above = Margin(y);
    for (int first = 0; first < taps; first += kTogether) {
      Vector sums[kTogether], bias = Zeros();
      ptrdiff_t offsets[kTogether];
      CAFFE_UNROLLED for (int i = 0; i < kTogether; ++i) {
        sums[i] = Zeros();
        offsets[i] = taps_[std::min(first + i, taps - 1)].cell;
      }
      for (int row = 0; row < rows; ++row) {
        const float *pixel = input.At(row * y.stride, 0), *cell = diff.At(above + row, diff.left);
        for (int column = 0; column < columns;
             ++column, pixel += x.stride * kLanes, cell += kLanes) {
          const Vector gradient = Load(cell);
          bias += gradient;
          CAFFE_UNROLLED for (int i = 0; i < kTogether; ++i) {
            sums[i] = hn::MulAdd(gradient, Load(pixel + offsets[i]), sums[i]);
          }
        }
      }
      CAFFE_UNROLLED for (int i = 0; i < kTogether; ++i) {
        if (first + i < taps) Store(sums[i], result + (first + i) * kLanes);
      }
      Store(bias, result + taps * kLanes);
    }
  }

  void AddUpImages(const Arrays<>& sums, const ConvolutionBackwardArgs& args) const {
    const size_t weights = shape_.taps() * kLanes;
#pragma omp for schedule(static) nowait
    for (int group = 0; group < groups_; ++group) {
      float* total = sums.get(group);
      for (int image = 1; image < shape_.batch; ++image) {
        const float* part = sums.get(image * groups_ + group);
        for (size_t i = 0; i <= weights; i += kLanes)
          Store(Load(total + i) + Load(part + i), total + i);
      }
      ToPlanes<true>(total, weights, Filters(args.weight_diff, group));
      if (!args.bias_diff) continue;
      float* bias = args.bias_diff + group * kLanes;
      const int count = shape_.groups - group * kLanes;
      StoreFirst(LoadFirst(bias, count) + Load(total + weights), bias, count);
    }
  }

  const ConvolutionShape shape_;
  const int groups_;
  const Canvas input_;
  Arrays<> weights_;
  Taps taps_;
};

void DepthwiseForward(const ConvolutionShape& shape, const ConvolutionForwardArgs& args) {
  Depthwise(shape).Forward(args);
}

void DepthwiseBackward(const ConvolutionShape& shape, const ConvolutionBackwardArgs& args) {
  Depthwise(shape).Backward(args);
}

}  // namespace
}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(DepthwiseForward);
HWY_EXPORT(DepthwiseBackward);

const ConvolutionAlgorithm kDepthwiseConvolution = {
    "depthwise",
    [](auto& shape, auto& args) { HWY_DYNAMIC_DISPATCH(DepthwiseForward)(shape, args); },
    [](auto& shape, auto& args) { HWY_DYNAMIC_DISPATCH(DepthwiseBackward)(shape, args); }};

}  // namespace caffe::kernels
#endif
