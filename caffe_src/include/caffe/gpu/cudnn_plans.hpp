// The three passes of a 2-D convolution, by the fastest of cuDNN's engines that sum directly.
#ifndef CAFFE_GPU_CUDNN_PLANS_HPP_
#define CAFFE_GPU_CUDNN_PLANS_HPP_

#include <array>
#include <cstdint>
#include <memory>

namespace caffe::cudnn {

enum class Arithmetic : int64_t { kFloat, kTf32, kDouble };
// kWeightDiff adds to its result. The others overwrite theirs.
enum class Pass : int64_t { kOutput, kInputDiff, kWeightDiff };

// y = conv(x, w), all NCHW. A deconvolution is the same with its top as x.
struct Problem {
  std::array<int64_t, 4> x, w, y;
  std::array<int64_t, 2> pad, stride, dilation;
  Arithmetic arithmetic;
  Pass pass;
};

// On the device. The pass writes the one that is its result.
struct Arrays {
  const void *x, *w, *y;
};

class Plan;

// Null if cuDNN has no engine for the problem. A new problem's engines are timed on the two input
// arrays if `may_time`, and otherwise cuDNN's guess is taken. Each thread remembers its plans.
std::shared_ptr<const Plan> FindPlan(const Problem& problem, const Arrays& arrays, bool may_time);

void Run(const Plan& plan, const Arrays& arrays);

}  // namespace caffe::cudnn

#endif  // CAFFE_GPU_CUDNN_PLANS_HPP_
