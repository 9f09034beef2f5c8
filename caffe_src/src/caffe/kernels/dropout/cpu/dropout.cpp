#include "caffe/kernels/dropout/dropout.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/dropout/cpu/dropout.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "caffe/kernels/dropout/cpu/mask-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE void DropBlock(const DropMask& mask, uint32_t block, const T* in, T* out) {
  const ValueTag<T> d;
  constexpr int kLanes = hn::MaxLanes(d);
  HWY_ALIGN uint32_t words[kDropoutColumns];
  for (uint32_t column = 0; column < kDropoutColumns; column += kWordLanes) {
    hn::Store(KeepBitLanes(mask, {column, 0, block}), WordTag(), words + column);
  }
  const auto scale = hn::Set(d, static_cast<T>(mask.scale));
  auto selected = SelectBit(d, 0);
  for (int row = 0; row < kDropoutBlock; row += kDropoutColumns) {
#pragma GCC unroll 8
    for (int column = 0; column < kDropoutColumns; column += kLanes) {
      // A product, so that a dropped NaN still shows.
      const auto kept = IsKept(d, LoadKeepBits(d, words + column), selected);
      const auto factor = hn::IfThenElseZero(kept, scale);
      hn::StoreU(hn::Mul(hn::LoadU(d, in + row + column), factor), d, out + row + column);
    }
    selected = hn::Add(selected, selected);
  }
}

template <class T>
void DropBlocks(const DropMask mask, int64_t first, int64_t last, int64_t count, const T* in,
                T* out) {
  for (int64_t block = first; block < last; ++block) {
    const int64_t start = block * kDropoutBlock, left = count - start;
    const bool whole = left >= kDropoutBlock;
    T padded[kDropoutBlock];
    if (!whole) std::fill(std::copy_n(in + start, left, padded), padded + kDropoutBlock, T{0});
    DropBlock(mask, block, whole ? in + start : padded, whole ? out + start : padded);
    if (!whole) std::copy_n(padded, left, out + start);
  }
}

template <class T>
void DropAll(const DropMask& mask, int64_t count, const T* in, T* out) {
  constexpr int64_t kBlocksPerTask = 8;
  const int64_t blocks = CeilDiv(count, kDropoutBlock);
#pragma omp parallel for schedule(static) if (blocks > 2 * kBlocksPerTask)
  for (int64_t first = 0; first < blocks; first += kBlocksPerTask) {
    DropBlocks(mask, first, std::min(first + kBlocksPerTask, blocks), count, in, out);
  }
}

}  // namespace

constexpr auto& DropFloats = DropAll<float>;
constexpr auto& DropDoubles = DropAll<double>;

}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(DropFloats);
HWY_EXPORT(DropDoubles);

template <>
void Dropout(const DropMask& mask, int64_t count, const float* in, float* out) {
  HWY_DYNAMIC_DISPATCH(DropFloats)(mask, count, in, out);
}

template <>
void Dropout(const DropMask& mask, int64_t count, const double* in, double* out) {
  HWY_DYNAMIC_DISPATCH(DropDoubles)(mask, count, in, out);
}

}  // namespace caffe::kernels
#endif  // HWY_ONCE
