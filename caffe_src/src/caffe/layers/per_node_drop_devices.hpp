// The memory and kernels of each device under one set of names, so that PerNodeDropLayer is written
// once.
#ifndef CAFFE_LAYERS_PER_NODE_DROP_DEVICES_HPP_
#define CAFFE_LAYERS_PER_NODE_DROP_DEVICES_HPP_

#include "caffe/blob.hpp"
#include "caffe/kernels/per_node_drop/bias.hpp"
#include "caffe/kernels/per_node_drop/local_noise.hpp"
#include "caffe/kernels/per_node_drop/product.hpp"
#include "caffe/util/math_functions.hpp"

namespace caffe::per_node_drop {

template <typename Dtype>
struct Cpu {
  static const Dtype* Data(const Blob<Dtype>& blob) { return blob.cpu_data(); }
  static const Dtype* Diff(const Blob<Dtype>& blob) { return blob.cpu_diff(); }
  static Dtype* MutableDiff(Blob<Dtype>* blob) { return blob->mutable_cpu_diff(); }
  template <typename T>
  static T* MutableData(Blob<T>* blob) {
    return blob->mutable_cpu_data();
  }

  static constexpr auto Fill = caffe_set<Dtype>;
  static constexpr auto ApplyMask = kernels::ApplyMask<Dtype>;
  static constexpr auto Forward = kernels::MaskedDenseForward<Dtype>;
  static constexpr auto Backward = kernels::MaskedDenseBackward<Dtype>;
  static constexpr auto AddBiasGradient = kernels::AddBiasGradient<Dtype>;
  template <class Step>
  static void ForEach(int count, Step step) {
    kernels::ForEachElement(count, step);
  }
};

#ifndef CPU_ONLY
template <typename Dtype>
struct Gpu {
  static const Dtype* Data(const Blob<Dtype>& blob) { return blob.gpu_data(); }
  static const Dtype* Diff(const Blob<Dtype>& blob) { return blob.gpu_diff(); }
  static Dtype* MutableDiff(Blob<Dtype>* blob) { return blob->mutable_gpu_diff(); }
  template <typename T>
  static T* MutableData(Blob<T>* blob) {
    return blob->mutable_gpu_data();
  }

  static constexpr auto Fill = caffe_gpu_set<Dtype>;
  static constexpr auto ApplyMask = kernels::ApplyMaskGpu<Dtype>;
  static constexpr auto Forward = kernels::MaskedDenseForwardGpu<Dtype>;
  static constexpr auto Backward = kernels::MaskedDenseBackwardGpu<Dtype>;
  static constexpr auto AddBiasGradient = kernels::AddBiasGradientGpu<Dtype>;
  template <class Step>
  static void ForEach(int count, Step step) {
    kernels::ForEachElementGpu(count, step);
  }
};
#endif

}  // namespace caffe::per_node_drop

#endif  // CAFFE_LAYERS_PER_NODE_DROP_DEVICES_HPP_
