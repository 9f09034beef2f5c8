// The kernels that only Caffe calls, on plain arguments, for the simulated grid.
#include <vector>

#include "caffe/kernels/common/gpu/stream.hpp"

namespace caffe::kernels {
namespace {

// Exactly as large as was asked for, and not initialised to anything useful.
std::vector<float> Scratch(size_t floats) {
  LaunchStream() = &LaunchStream();
  return std::vector<float>(floats, NAN);
}

}  // namespace

extern "C" {

void bias(const BiasedTop* top, const float* values, float* y, float* dy, float* diff) {
  auto workspace = Scratch(BiasWorkspaceValuesGpu(*top));
  AddBiasGpu(*top, values, y);
  BiasBackwardGpu(*top, y, dy, diff, workspace.data());
}

// `moments` and `sums` each hold three rows of channels, and `weights` and `diffs` two.
void batch_norm(const BiasedTop* top, float* moments, float* sums, const float* weights,
                const float* x, float* y, float* dy, float* diffs) {
  const int c = top->channels;
  const ChannelAffine affine = {
      top->batch, c,           size_t(top->pixels), ChannelAffine::Measure::kVariance,
      1e-5f,      moments,     moments + c,         moments + 2 * c,
      weights,    weights + c, top->slope};
  auto workspace = Scratch(ChannelAffineWorkspaceFloatsGpu(affine));
  ChannelAffineForwardGpu(affine, {sums, sums + c, sums + 2 * c, 0.9f}, x, y, nullptr,
                          workspace.data());
  ChannelAffineBackwardGpu(affine, x, dy, {dy, nullptr, false, diffs, diffs + c}, workspace.data());
}

void lrn(const Lrn* lrn, const float* x, float* y, const float* dy, float* dx) {
  auto workspace = Scratch(LrnWorkspaceFloatsGpu(*lrn));
  LrnForwardGpu(*lrn, x, y, workspace.data());
  LrnBackwardGpu(*lrn, x, dy, dx, workspace.data());
}

void softmax(int outer, int channels, int inner, float* x) {
  Scratch(0);
  SoftmaxForwardGpu(outer, channels, inner, x, x);
}

void hinge(int batch, int classes, int squared, const float* scores, const float* labels,
           float* loss, float* diff) {
  const Hinge<float> hinge = {batch, classes, squared != 0, scores, labels, nullptr};
  auto workspace = Scratch(SumWorkspaceValuesGpu(batch * classes));
  HingeTermsGpu(hinge, diff);
  SumGpu(batch * classes, diff, 1.0f / batch, loss, workspace.data());
  HingeBackwardGpu(hinge, 1.0f / batch, diff);
}

// y = ReLU(a - 2 b). The gradients replace a and b.
void difference(int count, float* a, float* b, float* y, float* dy) {
  Scratch(0);
  WeightedSumGpu(count, {{a, 1}, {b, -2}}, 0, y);
  WeightedSumBackwardGpu(count, y, 0, dy, {{a, 1}, {b, -2}});
}

// One step of Adam for blobs that lie end to end, and then their gradients are cleared.
void adam(int blobs, const int* counts, float* weights, float* diff, float* first, float* second) {
  Scratch(0);
  std::vector<BlobUpdate> updates;
  std::vector<Copy<float>> zeros;
  for (int i = 0, at = 0; i < blobs; at += counts[i++]) {
    updates.push_back({{UpdateRule::kAdam, 1, 0, 0.1f, 0.01f, 0.9f, 0.99f, 1e-3f, 0},
                       counts[i],
                       weights + at,
                       diff + at,
                       first + at,
                       second + at});
    zeros.push_back({counts[i], nullptr, diff + at});
  }
  UpdateWeightsGpu(updates);
  CopyGpu(zeros);
}

}  // extern "C"

}  // namespace caffe::kernels
