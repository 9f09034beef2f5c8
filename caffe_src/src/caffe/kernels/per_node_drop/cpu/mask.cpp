#include "caffe/kernels/per_node_drop/mask.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/per_node_drop/cpu/mask.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "caffe/kernels/per_node_drop/cpu/mask-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

constexpr int kColumnsPerTask = 1024;

template <class Lanes, class T>
void ApplyToBlock(const PerNodeMask& mask, MaskShape shape, DrawSite site, const T* in, Write write,
                  T* out) {
  const typename Lanes::D d;
  HWY_ALIGN typename Lanes::Cell cells[CellIndex<Lanes>(kColumnsPerTask)];
  const int columns = std::min<int>(kColumnsPerTask, shape.inputs - site.column);
  DrawRow<Lanes>(mask, site, columns, cells);
  const auto scale = hn::Set(d, Lanes::Scale(mask));
  const int first_unit = site.group * Lanes::kGroup;
  for (int unit = 0; unit < std::min(Lanes::kGroup, shape.units - first_unit); ++unit) {
    const int64_t row = int64_t{site.sample} * shape.units + first_unit + unit;
    const int64_t start = row * shape.inputs + site.column;
    const auto selected = Lanes::Select(unit);
    for (int column = 0; column < columns; column += hn::Lanes(d)) {
      const int left = columns - column;
      const auto factor = Lanes::Factor(Lanes::Load(cells + CellIndex<Lanes>(column)), selected);
      auto value = Lanes::Times(factor, scale);
      if (in) value = hn::Mul(value, LoadUpTo(d, in + start + column, left));
      if (write == Write::kAdd) value = hn::Add(value, LoadUpTo(d, out + start + column, left));
      StoreUpTo(value, d, out + start + column, left);
    }
  }
}

template <class Lanes, class T>
void ApplyWith(const PerNodeMask& mask, MaskShape shape, const T* in, Write write, T* out) {
  const uint32_t samples = shape.samples, inputs = shape.inputs;
  const uint32_t groups = CeilDiv(shape.units, Lanes::kGroup);
  const bool threaded = int64_t{samples} * shape.units * inputs > 1 << 14;
#pragma omp parallel for collapse(3) schedule(static) if (threaded)
  for (uint32_t sample = 0; sample < samples; ++sample) {
    for (uint32_t group = 0; group < groups; ++group) {
      for (uint32_t column = 0; column < inputs; column += kColumnsPerTask) {
        ApplyToBlock<Lanes>(mask, shape, {column, group, sample}, in, write, out);
      }
    }
  }
}

template <class T>
void Apply(const PerNodeMask& mask, MaskShape shape, const T* in, Write write, T* out) {
  if (mask.stir == Stir::kDrop) return ApplyWith<DropLanes<T>>(mask, shape, in, write, out);
  ApplyWith<GaussianLanes<T>>(mask, shape, in, write, out);
}

}  // namespace

constexpr auto& ApplyFloats = Apply<float>;
constexpr auto& ApplyDoubles = Apply<double>;

}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(ApplyFloats);
HWY_EXPORT(ApplyDoubles);

template <>
void ApplyMask(const PerNodeMask& mask, MaskShape shape, const float* in, Write write, float* out) {
  HWY_DYNAMIC_DISPATCH(ApplyFloats)(mask, shape, in, write, out);
}

template <>
void ApplyMask(const PerNodeMask& mask, MaskShape shape, const double* in, Write write,
               double* out) {
  HWY_DYNAMIC_DISPATCH(ApplyDoubles)(mask, shape, in, write, out);
}

}  // namespace caffe::kernels
#endif  // HWY_ONCE
