// What a pooling kernel is asked to compute, on any device.
#ifndef CAFFE_KERNELS_POOLING_PROBLEM_HPP_
#define CAFFE_KERNELS_POOLING_PROBLEM_HPP_

#include <cstdint>
#include <type_traits>

#include "caffe/kernels/common/philox.hpp"
#include "caffe/kernels/pooling/geometry.hpp"
#include "caffe/kernels/pooling/rank_table.hpp"

namespace caffe::kernels {

// The values are those of PoolingParameter.PoolMethod.
enum class PoolMethod {
  kMax = 0,
  kAve = 1,
  kStochastic = 2,
  kRankStochastic = 3,
  kExpStochastic = 4,
  kValueWeighting = 5,
  kRankWeighting = 6,
  kRankAve = 7,
};

// What a method does to a window in one phase.
enum class Reduction {
  kMax,
  kAverage,
  kRankWeighted,
  kRankSampled,
  kValueWeighted,
  kValueSampled,
  kSoftmaxWeighted,
  kSoftmaxSampled,
};

CAFFE_HOST_DEVICE constexpr bool Samples(Reduction r) {
  return r == Reduction::kRankSampled || r == Reduction::kValueSampled ||
         r == Reduction::kSoftmaxSampled;
}
CAFFE_HOST_DEVICE constexpr bool PicksOneCell(Reduction r) {
  return r == Reduction::kMax || Samples(r);
}
CAFFE_HOST_DEVICE constexpr bool UsesRanks(Reduction r) {
  return r == Reduction::kRankWeighted || r == Reduction::kRankSampled;
}

// Calls visit(std::integral_constant<Reduction, reduction>()).
template <class Visit>
auto WithReduction(Reduction reduction, Visit visit) {
  using R = Reduction;
  switch (reduction) {
    case R::kMax:
      return visit(std::integral_constant<R, R::kMax>());
    case R::kAverage:
      return visit(std::integral_constant<R, R::kAverage>());
    case R::kRankWeighted:
      return visit(std::integral_constant<R, R::kRankWeighted>());
    case R::kRankSampled:
      return visit(std::integral_constant<R, R::kRankSampled>());
    case R::kValueWeighted:
      return visit(std::integral_constant<R, R::kValueWeighted>());
    case R::kValueSampled:
      return visit(std::integral_constant<R, R::kValueSampled>());
    case R::kSoftmaxWeighted:
      return visit(std::integral_constant<R, R::kSoftmaxWeighted>());
    default:
      return visit(std::integral_constant<R, R::kSoftmaxSampled>());
  }
}

// The fields of PoolingParameter that are not geometry, already validated, and the phase.
struct PoolOptions {
  PoolMethod method = PoolMethod::kMax;
  bool training = true;
  uint32_t select_num = 5;
  float p_a = 0.5f;
  bool normalize_weights = false;

  Reduction reduction() const {
    switch (method) {
      case PoolMethod::kMax:
        return Reduction::kMax;
      case PoolMethod::kAve:
        return Reduction::kAverage;
      case PoolMethod::kStochastic:
        return training ? Reduction::kValueSampled : Reduction::kValueWeighted;
      case PoolMethod::kRankStochastic:
        return training ? Reduction::kRankSampled : Reduction::kRankWeighted;
      case PoolMethod::kExpStochastic:
        return training ? Reduction::kSoftmaxSampled : Reduction::kSoftmaxWeighted;
      case PoolMethod::kValueWeighting:
        return Reduction::kValueWeighted;
      default:
        return Reduction::kRankWeighted;
    }
  }

  // The weights for windows of up to `cells` cells; none for methods that use no ranks.
  template <typename T>
  RankWeights<T> weights(int cells) const {
    if (!UsesRanks(reduction())) return {};
    if (method == PoolMethod::kRankAve) return RankWeights<T>::TopMean(cells, select_num);
    return RankWeights<T>::Geometric(cells, p_a,
                                     normalize_weights || method == PoolMethod::kRankStochastic);
  }
};

template <typename T>
struct PoolProblem {
  PoolGeometry geometry;
  Reduction reduction;
  RankTable<T> table;  // In the memory of the device that runs the kernel.
  uint64_t key;        // Seeds the draws.
};

// The unsigned integer as wide as T.
template <typename T>
using WordOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

// Four neighbours in an output row share one Philox counter: the output index of the first.
constexpr int kDrawsPerCounter = 4;

CAFFE_HOST_DEVICE float WindowDraw(uint64_t key, int index, int col) {
  const int slot = col & (kDrawsPerCounter - 1);
  const PhiloxWords words = Philox(key, static_cast<uint32_t>(index - slot));
  const uint32_t low = slot & 1 ? words.word[1] : words.word[0];
  const uint32_t high = slot & 1 ? words.word[3] : words.word[2];
  return UniformFromWord(slot & 2 ? high : low);
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_POOLING_PROBLEM_HPP_
