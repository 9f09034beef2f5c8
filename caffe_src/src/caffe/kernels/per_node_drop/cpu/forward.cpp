// A task takes one group of units and a few samples. It draws their mask a block of inputs at a
// time, and uses it at once, from the nearest cache.
#include <omp.h>

#include <algorithm>
#include <type_traits>

#include "caffe/kernels/common/workspace.hpp"
#include "caffe/kernels/per_node_drop/product.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/per_node_drop/cpu/forward.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "caffe/kernels/per_node_drop/cpu/mask-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

constexpr int kTileRows = kManyRegisters ? 4 : 2;
constexpr int kTileUnits = 4;
constexpr int kBlockColumns = 512;

template <class Lanes>
class ForwardTask {
  using T = typename Lanes::Value;
  using Cell = typename Lanes::Cell;

 public:
  static constexpr size_t kCellsPerSample = CellIndex<Lanes>(kBlockColumns);

  ForwardTask(const MaskedDense<T>& dense, T* y, int group, int first_sample)
      : dense_(dense),
        shape_(dense.shape),
        y_(y),
        group_(group),
        first_unit_(group * Lanes::kGroup),
        units_(std::min(Lanes::kGroup, shape_.units - first_unit_)),
        first_sample_(first_sample),
        samples_(std::min(kTileRows, shape_.samples - first_sample)) {}

  void Run(const T* bias, Cell* scratch) {
    const int first_row = first_sample_ * shape_.steps;
    const int end_row = first_row + samples_ * shape_.steps;
    for (int row = first_row; row < end_row; ++row) {
      for (int unit = 0; unit < units_; ++unit)
        Output(row)[unit] = bias ? bias[first_unit_ + unit] : 0;
    }
    for (int64_t start = 0; start < shape_.inputs; start += kBlockColumns) {
      const int columns = std::min<int64_t>(kBlockColumns, shape_.inputs - start);
      DrawBlock(start, columns, scratch);
      int row = first_row;
      for (; row + kTileRows <= end_row; row += kTileRows) {
        const bool one_sample = row / shape_.steps == (row + kTileRows - 1) / shape_.steps;
        one_sample ? AddRows<kTileRows, true>(row, start, columns)
                   : AddRows<kTileRows, false>(row, start, columns);
      }
      for (; row < end_row; ++row) AddRows<1, false>(row, start, columns);
    }
  }

 private:
  T* Output(int64_t row) const { return y_ + row * shape_.units + first_unit_; }

  void DrawBlock(uint32_t start, int columns, Cell* scratch) {
    for (int s = 0; s < samples_; ++s) {
      const uint32_t sample = first_sample_ + s;
      cells_[s] = scratch + s * kCellsPerSample;
      if constexpr (std::is_same_v<Cell, uint32_t>) {
        if (group_ < dense_.kept.groups)
          cells_[s] = dense_.kept.Row(shape_, group_, sample) + start;
      }
      DrawRow<Lanes>(dense_.mask, {start, static_cast<uint32_t>(group_), sample}, columns,
                     cells_[s]);
    }
  }

  // The steps of one sample share their masked weights.
  template <int kRows, bool kOneSample>
  HWY_NOINLINE void AddRows(int first_row, int start, int columns) const {
    const typename Lanes::D d;
    constexpr int kLanes = hn::MaxLanes(d);
    const T* x[kRows];
    const Cell* cells[kRows];
    for (int r = 0; r < kRows; ++r) {
      x[r] = dense_.x + int64_t{first_row + r} * shape_.inputs + start;
      cells[r] = cells_[(first_row + r) / shape_.steps - first_sample_];
    }
    const T scale = Lanes::Scale(dense_.mask);
    for (int unit = 0; unit < units_; unit += kTileUnits) {
      const T* weights[kTileUnits];
      decltype(Lanes::Select(0)) selected[kTileUnits];
      typename Lanes::V sums[kRows][kTileUnits];
#pragma GCC unroll 4
      for (int u = 0; u < kTileUnits; ++u) {
        // A tile that overhangs the last unit repeats it.
        const int64_t weight_row = first_unit_ + std::min(unit + u, units_ - 1);
        weights[u] = dense_.weights + weight_row * shape_.inputs + start;
        selected[u] = Lanes::Select(unit + u);
#pragma GCC unroll 4
        for (int r = 0; r < kRows; ++r) sums[r][u] = hn::Zero(d);
      }
      const auto add_vector = [&](size_t column, int left) HWY_ATTR __attribute__((always_inline)) {
        typename Lanes::V w[kTileUnits];
#pragma GCC unroll 4
        for (int u = 0; u < kTileUnits; ++u) {
          w[u] = LoadUpTo(d, weights[u] + column, left);
          if (!kOneSample) continue;
          const auto draw = Lanes::Load(cells[0] + CellIndex<Lanes>(column));
          w[u] = Lanes::Times(Lanes::Factor(draw, selected[u]), w[u]);
        }
#pragma GCC unroll 4
        for (int r = 0; r < kRows; ++r) {
          const auto input = LoadUpTo(d, x[r] + column, left);
          const auto draw = Lanes::Load(cells[r] + CellIndex<Lanes>(column));
#pragma GCC unroll 4
          for (int u = 0; u < kTileUnits; ++u) {
            auto& sum = sums[r][u];
            sum = kOneSample ? hn::MulAdd(w[u], input, sum)
                             : Lanes::MulAdd(Lanes::Factor(draw, selected[u]), w[u], input, sum);
          }
        }
      };
      const size_t whole = columns / kLanes * kLanes;
      if (columns % kLanes) add_vector(whole, columns % kLanes);
      for (size_t column = 0; column < whole; column += kLanes) add_vector(column, kLanes);
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) {
        T* y = Output(first_row + r) + unit;
#pragma GCC unroll 4
        for (int u = 0; u < kTileUnits; ++u) {
          if (unit + u < units_) y[u] += scale * hn::GetLane(hn::SumOfLanes(d, sums[r][u]));
        }
      }
    }
  }

  const MaskedDense<T>& dense_;
  const DenseShape shape_;
  T* const y_;
  const int group_, first_unit_, units_, first_sample_, samples_;
  Cell* cells_[kTileRows];
};

template <class Lanes, class T>
void ForwardWith(const MaskedDense<T>& dense, const T* bias, T* y) {
  const DenseShape shape = dense.shape;
  const int groups = CeilDiv(shape.units, Lanes::kGroup);
  const bool threaded = double{1} * shape.rows() * groups * shape.inputs > 1 << 11;
  Arrays<typename Lanes::Cell> scratch(kTileRows * ForwardTask<Lanes>::kCellsPerSample,
                                       omp_get_max_threads());
  PlaceInWorkspace(scratch);
#pragma omp parallel for collapse(2) schedule(static) if (threaded)
  for (int group = 0; group < groups; ++group) {
    for (int sample = 0; sample < shape.samples; sample += kTileRows) {
      ForwardTask<Lanes>(dense, y, group, sample).Run(bias, scratch.get(omp_get_thread_num()));
    }
  }
}

template <class T>
void Forward(const MaskedDense<T>& dense, const T* bias, T* y) {
  if (dense.mask.stir == Stir::kDrop) return ForwardWith<DropLanes<T>>(dense, bias, y);
  ForwardWith<GaussianLanes<T>>(dense, bias, y);
}

}  // namespace

constexpr auto& ForwardFloats = Forward<float>;
constexpr auto& ForwardDoubles = Forward<double>;

}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(ForwardFloats);
HWY_EXPORT(ForwardDoubles);

template <>
void MaskedDenseForward(const MaskedDense<float>& dense, const float* bias, float* y) {
  HWY_DYNAMIC_DISPATCH(ForwardFloats)(dense, bias, y);
}

template <>
void MaskedDenseForward(const MaskedDense<double>& dense, const double* bias, double* y) {
  HWY_DYNAMIC_DISPATCH(ForwardDoubles)(dense, bias, y);
}

}  // namespace caffe::kernels
#endif  // HWY_ONCE
