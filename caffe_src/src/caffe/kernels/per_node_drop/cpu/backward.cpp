// Both gradients come from one pass over the mask. A task owns a strip of inputs, so it alone
// writes those columns of dx and dweights, and no sum crosses threads.
#include <omp.h>

#include <algorithm>
#include <functional>
#include <type_traits>

#include "caffe/kernels/common/workspace.hpp"
#include "caffe/kernels/per_node_drop/product.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/per_node_drop/cpu/backward.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "caffe/kernels/per_node_drop/cpu/mask-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

constexpr int kTileUnits = kManyRegisters ? 8 : 4;
constexpr int kBlockRows = 128;
constexpr int kStripValues = 4096;

// How the work is cut. Only `parts` affects the order of a sum, and it depends on the shape alone.
struct Plan {
  Plan(DenseShape shape, int groups, int threads) {
    samples = std::clamp(kBlockRows / shape.steps, 1, shape.samples);
    rows = samples * shape.steps;
    // Too few inputs to occupy many threads: cut the units too, and add up the parts' dx.
    constexpr int kEnoughColumns = 256, kMaxPartialValues = 1 << 20;
    const int affordable = kMaxPartialValues / shape.inputs / shape.rows();
    // With few rows the time goes into reading the weights. Cut by units, each thread reads those
    // that the forward pass left in its cache.
    constexpr int kFewRows = 8, kPartsForFewRows = 8;
    const int wanted = shape.rows() <= kFewRows ? kPartsForFewRows : kEnoughColumns / shape.inputs;
    parts = std::max(1, std::min({wanted, groups / 4, affordable}));
    const int cache_lines = CeilDiv(shape.inputs, 16);
    const int widest = std::max(1, kStripValues / 16 / rows);
    const int share = CeilDiv(threads, parts);
    const int strips = CeilDiv(CeilDiv(cache_lines, widest), share) * share;
    columns = CeilDiv(cache_lines, strips) * 16;
  }

  int samples, rows;  // in a block
  int columns;        // in a strip
  int parts;
};

// dy as [tile of units][row][unit], scaled and padded with zeros: tiles read it in order.
template <class T>
HWY_NOINLINE void PackOutputDiffs(DenseShape shape, int first_unit, T scale, const T* dy,
                                  T* packed) {
  const hn::CappedTag<T, kTileUnits> d;
  const int64_t rows = shape.rows();
  for (int64_t row = 0; row < rows; ++row) {
    for (int u = 0; u < kTileUnits; u += hn::Lanes(d)) {
      const int left = shape.units - first_unit - u;
      const auto values =
          left > 0 ? LoadUpTo(d, dy + row * shape.units + first_unit + u, left) : hn::Zero(d);
      hn::StoreU(hn::Mul(values, hn::Set(d, scale)), d,
                 packed + first_unit * rows + row * kTileUnits + u);
    }
  }
}

// A block of samples by a strip of inputs. Its x, dx and draws are held as [vector][row][lane].
template <class Lanes>
struct Strip {
  using T = typename Lanes::Value;
  using Cell = typename Lanes::Cell;
  using D = typename Lanes::D;
  using V = typename Lanes::V;
  static constexpr int kLanes = hn::MaxLanes(D());

  const MaskedDense<T>& dense;
  const T* packed_dy;
  T *dx, *dweights;
  int start, columns, first_sample, samples;
  T *strip_x, *strip_dx;
  Cell* cells;

  int rows() const { return samples * dense.shape.steps; }
  int64_t first_row() const { return first_sample * dense.shape.steps; }

  HWY_NOINLINE void Run(int first_group, int end_group) const {
    const D d;
    const int64_t inputs = dense.shape.inputs, corner = first_row() * inputs + start;
    const int64_t height = rows();
    for (int row = 0; row < height; ++row) {
      for (int column = 0; column < columns; column += kLanes) {
        const auto x = LoadUpTo(d, dense.x + corner + row * inputs + column, columns - column);
        hn::Store(x, d, strip_x + column * height + row * kLanes);
        hn::Store(hn::Zero(d), d, strip_dx + column * height + row * kLanes);
      }
    }
    for (int group = first_group; group < end_group; ++group) {
      Draw(group);
      const int first_unit = group * Lanes::kGroup;
      const int units = std::min(Lanes::kGroup, dense.shape.units - first_unit);
      for (int unit = first_unit; unit < first_unit + units; unit += kTileUnits) {
        if (dense.shape.steps > 1) {
          dx ? AddTiles<true, true>(unit) : AddTiles<false, true>(unit);
        } else {
          dx ? AddTiles<true, false>(unit) : AddTiles<false, false>(unit);
        }
      }
    }
    for (int row = 0; dx && row < height; ++row) {
      for (int column = 0; column < columns; column += kLanes) {
        StoreUpTo(hn::Load(d, strip_dx + column * height + row * kLanes), d,
                  dx + corner + row * inputs + column, columns - column);
      }
    }
  }

  void Draw(int group) const {
    const size_t stride = samples * Lanes::kCellsPerDraw;
    const int64_t to_next_group =
        group + 1 < dense.kept.groups ? KeptBits::GroupWords(dense.shape) : 0;
    for (int s = 0; s < samples; ++s) {
      Cell* to = cells + s * Lanes::kCellsPerDraw;
      if constexpr (std::is_same_v<Cell, uint32_t>) {
        if (group < dense.kept.groups) {
          const uint32_t* from = dense.kept.Row(dense.shape, group, first_sample + s) + start;
          for (int column = 0; column < columns; column += kWordLanes, to += stride) {
            hn::Store(hn::LoadU(WordTag(), from + column), WordTag(), to);
            hwy::Prefetch(from + to_next_group + column);
          }
          continue;
        }
      }
      const DrawSite site = {static_cast<uint32_t>(start), static_cast<uint32_t>(group),
                             static_cast<uint32_t>(first_sample + s)};
      DrawRow<Lanes>(dense.mask, site, columns, to, stride);
    }
  }

  // The weights of a tile and their gradients stay in registers while the rows stream past.
  template <bool kWantDx, bool kHasSteps>
  HWY_NOINLINE void AddTiles(int first_unit) const {
    const D d;
    const int64_t inputs = dense.shape.inputs, height = rows();
    const int units = dense.shape.units - first_unit, steps = dense.shape.steps;
    const T* tile_dy =
        packed_dy + int64_t{first_unit} * dense.shape.rows() + first_row() * kTileUnits;
    decltype(Lanes::Select(0)) selected[kTileUnits];
#pragma GCC unroll 8
    for (int u = 0; u < kTileUnits; ++u)
      selected[u] = Lanes::Select(first_unit % Lanes::kGroup + u);

    for (int column = 0; column < columns; column += kLanes) {
      const int left = columns - column;
      const int64_t corner = first_unit * inputs + start + column;
      V w[kTileUnits], dw[kTileUnits];
#pragma GCC unroll 8
      for (int u = 0; u < kTileUnits; ++u) {
        dw[u] = hn::Zero(d);
        w[u] = kWantDx && u < units ? LoadUpTo(d, dense.weights + corner + u * inputs, left)
                                    : hn::Zero(d);
        if (u + kTileUnits < units)
          hwy::Prefetch(dense.weights + corner + (u + kTileUnits) * inputs);
        if (dweights && u < units) hwy::Prefetch(dweights + corner + u * inputs);
      }
      const T *x = strip_x + column * height, *dy = tile_dy;
      T* sum = strip_dx + column * height;
      const Cell* cell =
          cells + column / kWordLanes * samples * Lanes::kCellsPerDraw + column % kWordLanes;
      // Calls add(unit, dy, x, dx) for each unit of the next row.
      const auto add_row = [&](auto add) HWY_ATTR __attribute__((always_inline)) {
        const auto input = hn::Load(d, x);
        auto input_diff = hn::Load(d, sum);
#pragma GCC unroll 8
        for (int u = 0; u < kTileUnits; ++u) add(u, hn::Set(d, dy[u]), input, input_diff);
        if (kWantDx) hn::Store(input_diff, d, sum);
        x += kLanes, sum += kLanes, dy += kTileUnits;
      };
      for (int sample = samples; sample > 0; --sample, cell += Lanes::kCellsPerDraw) {
        const auto draw = Lanes::Load(cell);
        if constexpr (!kHasSteps) {
          add_row([&](int u, V output_diff, V input, V& input_diff) HWY_ATTR {
            const auto factor = Lanes::Factor(draw, selected[u]);
            dw[u] = Lanes::MulAdd(factor, output_diff, input, dw[u]);
            if (kWantDx) input_diff = Lanes::MulAdd(factor, output_diff, w[u], input_diff);
          });
          continue;
        }
        // The steps share a mask, so it is applied once before them and once after.
        V masked[kTileUnits], outer[kTileUnits];
#pragma GCC unroll 8
        for (int u = 0; u < kTileUnits; ++u) {
          masked[u] = Lanes::Times(Lanes::Factor(draw, selected[u]), w[u]);
          outer[u] = hn::Zero(d);
        }
        for (int step = 0; step < steps; ++step) {
          add_row([&](int u, V output_diff, V input, V& input_diff) HWY_ATTR {
            outer[u] = hn::MulAdd(output_diff, input, outer[u]);
            if (kWantDx) input_diff = hn::MulAdd(output_diff, masked[u], input_diff);
          });
        }
#pragma GCC unroll 8
        for (int u = 0; u < kTileUnits; ++u) {
          dw[u] = hn::Add(dw[u], Lanes::Times(Lanes::Factor(draw, selected[u]), outer[u]));
        }
      }
#pragma GCC unroll 8
      for (int u = 0; u < kTileUnits; ++u) {
        if (!dweights || u >= units) break;
        T* to = dweights + corner + u * inputs;
        StoreUpTo(hn::Add(LoadUpTo(d, to, left), dw[u]), d, to, left);
      }
    }
  }
};

template <class Lanes, class T>
void BackwardWith(const MaskedDense<T>& dense, const T* dy, T* dx, T* dweights) {
  const DenseShape shape = dense.shape;
  const int groups = CeilDiv(shape.units, Lanes::kGroup);
  const bool threaded = double{1} * shape.rows() * groups * shape.inputs > 1 << 11;
  const int threads = threaded ? omp_get_max_threads() : 1;
  const Plan plan(shape, groups, threads);
  const int64_t dx_count = int64_t{shape.rows()} * shape.inputs;
  Arrays<T> packed_dy(RoundUp(shape.units, kTileUnits) * shape.rows());
  Arrays<T> strips(size_t{1} * plan.rows * plan.columns, 2 * threads);
  Arrays<T> later_parts(dx_count, dx ? plan.parts - 1 : 0);
  Arrays<typename Lanes::Cell> cells(plan.samples * CellIndex<Lanes>(plan.columns), threads);
  PlaceInWorkspace(packed_dy, strips, later_parts, cells);

#pragma omp parallel num_threads(threads)
  {
    const int thread = omp_get_thread_num();
#pragma omp for schedule(static)
    for (int unit = 0; unit < shape.units; unit += kTileUnits) {
      PackOutputDiffs(shape, unit, Lanes::Scale(dense.mask), dy, packed_dy.get());
    }
#pragma omp for collapse(2) schedule(static) nowait
    for (int part = 0; part < plan.parts; ++part) {
      for (int start = 0; start < shape.inputs; start += plan.columns) {
        for (int sample = 0; sample < shape.samples; sample += plan.samples) {
          const Strip<Lanes> strip = {dense,
                                      packed_dy.get(),
                                      dx && part > 0 ? later_parts.get(part - 1) : dx,
                                      dweights,
                                      start,
                                      std::min(plan.columns, shape.inputs - start),
                                      sample,
                                      std::min(plan.samples, shape.samples - sample),
                                      strips.get(2 * thread),
                                      strips.get(2 * thread + 1),
                                      cells.get(thread)};
          strip.Run(int64_t{groups} * part / plan.parts, int64_t{groups} * (part + 1) / plan.parts);
        }
      }
    }
  }
  for (int part = 1; dx && part < plan.parts; ++part) {
    std::transform(dx, dx + dx_count, later_parts.get(part - 1), dx, std::plus<T>());
  }
}

template <class T>
void Backward(const MaskedDense<T>& dense, const T* dy, T* dx, T* dweights) {
  if (dense.shape.rows() == 0 || dense.shape.inputs == 0 || (!dx && !dweights)) return;
  if (dense.mask.stir == Stir::kDrop) return BackwardWith<DropLanes<T>>(dense, dy, dx, dweights);
  BackwardWith<GaussianLanes<T>>(dense, dy, dx, dweights);
}

}  // namespace

constexpr auto& BackwardFloats = Backward<float>;
constexpr auto& BackwardDoubles = Backward<double>;

}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(BackwardFloats);
HWY_EXPORT(BackwardDoubles);

template <>
void MaskedDenseBackward(const MaskedDense<float>& dense, const float* dy, float* dx,
                         float* dweights) {
  HWY_DYNAMIC_DISPATCH(BackwardFloats)(dense, dy, dx, dweights);
}

template <>
void MaskedDenseBackward(const MaskedDense<double>& dense, const double* dy, double* dx,
                         double* dweights) {
  HWY_DYNAMIC_DISPATCH(BackwardDoubles)(dense, dy, dx, dweights);
}

}  // namespace caffe::kernels
#endif  // HWY_ONCE
