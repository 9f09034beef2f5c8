// A GPU thread's view of kernels/per_node_drop/mask.hpp: the mask of 32 units at one input. The two
// structs have one interface, so that each kernel is written once. Both leave out Scale().
#ifndef CAFFE_KERNELS_PER_NODE_DROP_GPU_MASK_THREAD_HPP_
#define CAFFE_KERNELS_PER_NODE_DROP_GPU_MASK_THREAD_HPP_

#include "caffe/kernels/common/gpu/block_kernel.hpp"
#include "caffe/kernels/per_node_drop/mask.hpp"

namespace caffe::kernels {

constexpr int kThreadUnits = kBitsPerWord;

CAFFE_HOST_DEVICE DrawSite SiteOf(int column, int group, int sample) {
  return {static_cast<uint32_t>(column), static_cast<uint32_t>(group),
          static_cast<uint32_t>(sample)};
}

struct DropUnits {
  static constexpr bool kIsBits = true;
  uint32_t keep;

  CAFFE_HOST_DEVICE static double Scale(const PerNodeMask& mask) { return mask.scale; }
  CAFFE_HOST_DEVICE static DropUnits Draw(const PerNodeMask& mask, DrawSite site) {
    return {KeepBits(mask, site)};
  }
  template <class T>
  CAFFE_HOST_DEVICE void AddProduct(int unit, T a, T b, T& sum) const {
    // Not a branch, which would draw the loads of a and b into it and keep them from merging.
    const T added = sum + a * b;
    sum = keep & 1u << unit ? added : sum;
  }
};

struct GaussianUnits {
  static constexpr bool kIsBits = false;
  static constexpr int kDraws = kThreadUnits / kGaussianGroup;
  GaussianFactors draws[kDraws];

  CAFFE_HOST_DEVICE static double Scale(const PerNodeMask&) { return 1; }
  CAFFE_HOST_DEVICE static GaussianUnits Draw(const PerNodeMask& mask, DrawSite site) {
    GaussianUnits units;
    CAFFE_DEVICE_UNROLL
    for (int i = 0; i < kDraws; ++i) {
      units.draws[i] = DrawGaussian(mask, {site.column, site.group * kDraws + i, site.sample});
    }
    return units;
  }
  template <class T>
  CAFFE_HOST_DEVICE void AddProduct(int unit, T a, T b, T& sum) const {
    sum += draws[unit / kGaussianGroup].factor[unit % kGaussianGroup] * a * b;
  }
};

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_PER_NODE_DROP_GPU_MASK_THREAD_HPP_
