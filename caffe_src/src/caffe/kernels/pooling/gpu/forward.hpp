// Forward on the GPU for small windows.
#ifndef CAFFE_KERNELS_POOLING_GPU_FORWARD_HPP_
#define CAFFE_KERNELS_POOLING_GPU_FORWARD_HPP_

#include <cmath>
#include <cstdint>

#include "caffe/kernels/pooling/gpu/strip.hpp"

namespace caffe::kernels::pooling_gpu {

// Batcher's merge exchange, which sorts by a fixed sequence of pairs.
template <int kCount>
struct SortingNetwork {
  int size = 0, first[kCount * kCount] = {}, second[kCount * kCount] = {};

  CAFFE_HOST_DEVICE constexpr SortingNetwork() {
    int half = 1;
    while (2 * half < kCount) half *= 2;
    for (int p = half; p > 0; p /= 2) {
      for (int q = half, r = 0, distance = p; distance > 0; distance = q - p, q /= 2, r = p) {
        for (int i = 0; i + distance < kCount; ++i) {
          if ((i & p) == r) first[size] = i, second[size++] = i + distance;
        }
      }
    }
  }
};

// Forward needs the values in order but not their ranks, and sorting takes a third of the work.
template <class Window, typename T>
CAFFE_HOST_DEVICE T SortedRankSum(Window window, const T* weights, const T* scales) {
  constexpr SortingNetwork<Window::kCells> kNetwork;
  Unroll<kNetwork.size>([&](int step) {
    T &high = window.x[kNetwork.first[step]], &low = window.x[kNetwork.second[step]];
    const T larger = fmax(high, low);
    low = fmin(high, low);
    high = larger;
  });
  T sum = 0;
  Unroll<Window::kCells>([&](int rank) {
    if (rank < window.size()) sum += weights[rank] * window.x[rank];
  });
  return sum * scales[window.size()];
}

template <Reduction kReduction, class Shape, typename T>
struct StripForward {
  ForwardArguments<T> args;
  Lattice strips;

  static auto Kernel(const ForwardArguments<T>& args) {
    const PoolGeometry& g = args.problem.geometry;
    const int rows = CeilDiv(g.rows.pooled, Shape::kStripWindows);
    return EachIndex<StripForward>{g.planes * rows * g.cols.pooled, {args, {rows, g.cols.pooled}}};
  }

  CAFFE_HOST_DEVICE void operator()(int64_t index) const {
    Coordinates first = strips.At(static_cast<int>(index));
    first.row *= Shape::kStripWindows;
    Strip<Shape, T> strip(args.problem.geometry, first);
    strip.Load(args.input);
    // A copy, which the stores below cannot change, is read once.
    [[maybe_unused]] T weights[Shape::kCells];
    if constexpr (kReduction == Reduction::kRankWeighted) {
      Unroll<Shape::kCells>([&](int rank) { weights[rank] = args.problem.table.weight[rank]; });
    }
    Unroll<Shape::kStripWindows>([&](int i) {
      if (!strip.Has(i)) return;
      const int at = strip.OutputIndex(i);
      if constexpr (kReduction == Reduction::kRankWeighted) {
        const T sum = SortedRankSum(strip.Window(i), weights, args.problem.table.scale);
        strip.Watch(sum);
        args.output[at] = sum;
      } else {
        const auto pooled = ReduceWindow<kReduction>(
            One<T>(), strip.Window(i),
            InputsAt<kReduction>(args.problem, at, strip.Row(i), first.col));
        const int position = static_cast<int>(pooled.state);
        const int cell = strip.CellIndex(i, position / Shape::kSide, position % Shape::kSide);
        args.template Write<kReduction>(at, pooled.value, position < 0 ? -1 : cell);
      }
    });
    if (!strip.NeedsCare()) return;
    CAFFE_DEVICE_NO_UNROLL
    for (int i = 0; i < Shape::kStripWindows && strip.Has(i); ++i) {
      ForwardWindow<kReduction>(args, strip.Place(i));
    }
  }
};

}  // namespace caffe::kernels::pooling_gpu

#endif  // CAFFE_KERNELS_POOLING_GPU_FORWARD_HPP_
