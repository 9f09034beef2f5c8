// window_math-inl.h over plain numbers: one window at a time, on the host or in a GPU thread.
#ifndef CAFFE_KERNELS_POOLING_SCALAR_MATH_HPP_
#define CAFFE_KERNELS_POOLING_SCALAR_MATH_HPP_

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "caffe/kernels/pooling/problem.hpp"

namespace caffe::kernels {

template <typename T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <typename T>
constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
template <typename T>
constexpr T kLeastNormal = std::numeric_limits<T>::min();

// Hides where a number or a vector came from, so that the compiler cannot fuse across it.
#if defined(__x86_64__)
#define CAFFE_HIDE_ORIGIN(value) asm("" : "+v"(value))
#elif defined(__aarch64__)
#define CAFFE_HIDE_ORIGIN(value) asm("" : "+w"(value))
#else
#define CAFFE_HIDE_ORIGIN(value) asm("" : "+m"(value))
#endif

namespace scalar {

template <typename Value>
struct One {
  using T = Value;
};
template <class D>
using TFromD = typename D::T;
template <class D>
using Vec = TFromD<D>;
template <class D>
using RebindToUnsigned = One<WordOf<TFromD<D>>>;

// clang-format off
template <class D> CAFFE_HOST_DEVICE Vec<D> Set(D, Vec<D> x) { return x; }
template <class D> CAFFE_HOST_DEVICE Vec<D> Zero(D) { return 0; }
template <class D> CAFFE_HOST_DEVICE Vec<D> Load(D, const Vec<D>* from) { return *from; }
template <class D> CAFFE_HOST_DEVICE bool RebindMask(D, bool mask) { return mask; }
template <class V> CAFFE_HOST_DEVICE V IfThenElse(bool mask, V a, V b) { return mask ? a : b; }
template <class V> CAFFE_HOST_DEVICE V IfThenElseZero(bool mask, V a) { return mask ? a : 0; }
template <class V> CAFFE_HOST_DEVICE V IfThenZeroElse(bool mask, V b) { return mask ? 0 : b; }
template <class V> CAFFE_HOST_DEVICE V MulAdd(V a, V b, V c) { return a * b + c; }
template <class V> CAFFE_HOST_DEVICE V And(V a, V b) { return a & b; }
template <class V> CAFFE_HOST_DEVICE V Or(V a, V b) { return a | b; }
template <class V> CAFFE_HOST_DEVICE V ShiftRightSame(V a, int bits) { return a >> bits; }
template <int kBits, class V> CAFFE_HOST_DEVICE V ShiftLeft(V a) { return a << kBits; }
template <class V> CAFFE_HOST_DEVICE bool IsNaN(V x) { return x != x; }
template <class V> CAFFE_HOST_DEVICE bool IsInf(V x) { return x == kInfinity<V> || x == -kInfinity<V>; }
// clang-format on

template <class D, class From>
CAFFE_HOST_DEVICE Vec<D> BitCast(D, From from) {
  static_assert(sizeof(Vec<D>) == sizeof(From));
  Vec<D> to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class V>
CAFFE_HOST_DEVICE V AddIf(bool mask, V a, V b) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(V) ==
                4) {  // One predicated addition; a select compiles to two instructions.
    asm("{.reg .pred p; setp.ne.u32 p, %2, 0; @p add.u32 %0, %0, %1;}"
        : "+r"(a)
        : "r"(b), "r"(static_cast<uint32_t>(mask)));
    return a;
  }
#endif
  return mask ? a + b : a;
}

// What a NaN gives differs between processors, and nothing depends on it.
template <class V>
CAFFE_HOST_DEVICE V Max(V a, V b) {
#ifdef __CUDA_ARCH__
  return fmax(a, b);
#else
  return a > b ? a : b;
#endif
}

template <class V>
CAFFE_HOST_DEVICE V Product(V a, V b) {
#ifdef __CUDA_ARCH__
  return sizeof(V) == 4 ? __fmul_rn(a, b) : __dmul_rn(a, b);
#else
  V product = a * b;
  CAFFE_HIDE_ORIGIN(product);
  return product;
#endif
}

template <class D>
CAFFE_HOST_DEVICE Vec<D> Lookup(D, const Vec<D>* table, WordOf<Vec<D>> index, int) {
  return table[index];
}

template <uint64_t kWord, class D>
CAFFE_HOST_DEVICE WordOf<Vec<D>> RareConstant(D) {
  return static_cast<WordOf<Vec<D>>>(kWord);
}

#define CAFFE_LANES_LAMBDA
#include "caffe/kernels/pooling/window_math-inl.h"
#undef CAFFE_LANES_LAMBDA

template <typename T>
CAFFE_HOST_DEVICE MemoryWindow<One<T>> WindowAt(const T* input, const WindowPlace& place) {
  return {input + place.first_cell, place.rows, place.cols, place.pitch};
}

// Ranks without storage: each one costs a pass over the window.
template <typename T>
struct CountedRanks {
  MemoryWindow<One<T>> window;
  WordOf<T> packed;

  CAFFE_HOST_DEVICE WordOf<T> operator()(Cell cell, T x) const {
    int rank = 0;
    window.ForEach([&](Cell other, T y) {
      rank += other.position < cell.position ? !Overtakes(x, y) : Overtakes(y, x);
    });
    return rank;
  }
};

template <typename T>
CAFFE_HOST_DEVICE CountedRanks<T> RankCells(One<T>, const MemoryWindow<One<T>>& window) {
  return {window, 0};
}

// A stable ascending sort by this key lists the cells by rank, with NaNs first.
template <typename T>
CAFFE_HOST_DEVICE WordOf<T> RankKey(T x) {
  constexpr WordOf<T> kSign = WordOf<T>{1} << (8 * sizeof(T) - 1);
  const WordOf<T> bits = BitCast(One<WordOf<T>>(), x == 0 ? T{0} : x);
  return IsNaN(x) ? 0 : bits & kSign ? bits : bits ^ (kSign - 1);
}

template <Reduction kReduction, typename T>
CAFFE_HOST_DEVICE WindowInputs<One<T>> InputsAt(const PoolProblem<T>& problem, int index, int row,
                                                int col) {
  return {problem.table,
          kReduction == Reduction::kAverage ? AverageDivisor<T>(problem.geometry, row, col) : 1,
          Samples(kReduction) ? WindowDraw(problem.key, index, col) : 0};
}

// Any window, even an empty one. The rank reductions take quadratic time here.
template <Reduction kReduction, typename T>
CAFFE_HOST_DEVICE Pooled<One<T>> ReduceAt(const PoolProblem<T>& problem, const T* input,
                                          const WindowPlace& place) {
  if (place.size() == 0) return {0, SetWords(One<T>(), kNoCell)};
  return ReduceWindow<kReduction>(One<T>(), WindowAt(input, place),
                                  InputsAt<kReduction>(problem, place.index, place.row, place.col));
}

}  // namespace scalar
}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_POOLING_SCALAR_MATH_HPP_
