// Losses that stay on the GPU, so that nobody waits for them.
#ifndef CAFFE_KERNELS_LOSS_LOSS_HPP_
#define CAFFE_KERNELS_LOSS_LOSS_HPP_

#include <cstddef>

namespace caffe::kernels {

// total = factor * the sum of the terms, of which there is at least one.
size_t SumWorkspaceValuesGpu(int count);
template <typename T>
void SumGpu(int count, const T* terms, T factor, T* total, T* workspace);

template <typename T>
struct Hinge {
  int batch, classes;
  bool squared;
  const T *scores, *labels;
  const T* class_weights;  // May be null.
};

// The loss of each score.
template <typename T>
void HingeTermsGpu(const Hinge<T>& hinge, T* terms);
// The gradient of `factor` times their sum.
template <typename T>
void HingeBackwardGpu(const Hinge<T>& hinge, T factor, T* diff);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_LOSS_LOSS_HPP_
