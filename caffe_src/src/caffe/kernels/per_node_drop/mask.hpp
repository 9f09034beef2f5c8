// PerNodeDrop's mask m[sample, unit, input], a pure function of a key and those three indices.
//
// One draw serves a group of neighbouring units at one input: 32 units for DROP, 8 for GAUSSIAN.
// Lanes and GPU threads therefore run along the inputs, as the weights' rows do.
//
// Stored models depend on this function through the fixed mask: it must never change.
#ifndef CAFFE_KERNELS_PER_NODE_DROP_MASK_HPP_
#define CAFFE_KERNELS_PER_NODE_DROP_MASK_HPP_

#include <cmath>
#include <cstdint>

#include "caffe/kernels/dropout/mask.hpp"

namespace caffe::kernels {

enum class Stir { kDrop, kGaussian };

struct PerNodeMask : DropMask {
  PerNodeMask(uint64_t key, double rate, Stir stir)
      : DropMask(key, rate), stir(stir), sigma(static_cast<float>(std::sqrt(rate / (1 - rate)))) {}

  Stir stir;
  float sigma;
};

constexpr int kGaussianGroup = 8;
// Box-Muller turns each Philox word into two normals: its low bits give the angle, the rest the
// radius.
constexpr int kAngleBits = 12;
constexpr int kRadiusBits = 32 - kAngleBits;
constexpr int kHalfTurn = 1 << (kAngleBits - 1);
constexpr float kZeroAngle = kHalfTurn / 2 - 0.5f;

struct GaussianFactors {
  float factor[kGaussianGroup];
};

CAFFE_HOST_DEVICE GaussianFactors DrawGaussian(const PerNodeMask& mask, DrawSite site) {
  const PhiloxWords words = DrawWords(mask.key, site, 0);
  GaussianFactors result;
  for (int pair = 0; pair < 4; ++pair) {
    const uint32_t word = words.word[pair];
    const float uniform = (static_cast<float>(word >> kAngleBits) + 0.5f) / (1 << kRadiusBits);
    const float radius = (word & kHalfTurn ? -mask.sigma : mask.sigma) * sqrtf(-2 * logf(uniform));
    const float angle =
        (static_cast<float>(word % kHalfTurn) - kZeroAngle) * (3.14159265f / kHalfTurn);
#ifdef __CUDA_ARCH__
    // Right to 2^-21 for angles this small.
    const float cosine = __cosf(angle), sine = __sinf(angle);
#else
    const float cosine = cosf(angle), sine = sinf(angle);
#endif
    result.factor[2 * pair] = 1 + radius * cosine;
    result.factor[2 * pair + 1] = 1 + radius * sine;
  }
  return result;
}

struct MaskShape {
  int samples, units, inputs;
};

enum class Write { kAssign, kAdd };

// out = m * in, or out += m * in, over (samples, units, inputs). A null `in` stands for ones.
template <class T>
void ApplyMask(const PerNodeMask& mask, MaskShape shape, const T* in, Write write, T* out);

// The same on device memory, in LaunchStream().
template <class T>
void ApplyMaskGpu(const PerNodeMask& mask, MaskShape shape, const T* in, Write write, T* out);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_PER_NODE_DROP_MASK_HPP_
