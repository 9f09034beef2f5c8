// Rank pooling of large windows. Vector passes narrow a window to the cells that can have weight,
// and only those are sorted: O(n) for a few cells, O(n log n) for all.
#include <hwy/contrib/sort/vqsort.h>
#include <omp.h>

#include <algorithm>
#include <vector>

#include "caffe/kernels/pooling/cpu/routes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/pooling/cpu/sorting.cpp"
#include <hwy/foreach_target.h>
// Keep this order.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
namespace {

// A cell's RankKey above its position, so that one unstable sort gives the tie order.
uint64_t SortEntry(float x, int position) {
  return uint64_t{scalar::RankKey(x)} << 32 | static_cast<uint32_t>(position);
}
hwy::uint128_t SortEntry(double x, int position) {
  return {static_cast<uint64_t>(position), scalar::RankKey(x)};
}
int PositionOf(uint64_t entry) { return static_cast<int>(entry & 0x7FFFFFFF); }
int PositionOf(hwy::uint128_t entry) { return static_cast<int>(entry.lo); }

template <typename T>
class alignas(64) WindowSorter {
  using D = hn::ScalableTag<T>;
  static constexpr int kWidth = static_cast<int>(hn::MaxLanes(D()));

 public:
  explicit WindowSorter(int most_cells)
      : values_(most_cells + kWidth), positions_(most_cells + kWidth), entries_(most_cells) {}

  void Load(const T* input, const WindowPlace& place) {
    const D d;
    cells_ = place.size();
    const int cols = place.cols == place.pitch ? cells_ : place.cols;
    for (int at = 0; at < cells_; at += cols) {
      std::copy_n(input + place.first_cell + at / cols * place.pitch, cols, &values_[at]);
    }
    std::fill_n(&values_[cells_], kWidth, values_[0]);
    auto low = hn::Set(d, values_[0]), high = low, probe = hn::Zero(d);
    for (int at = 0; at < cells_; at += kWidth) {
      const auto x = hn::LoadU(d, &values_[at]);
      low = hn::Min(low, x);
      high = hn::Max(high, x);
      probe = hn::Or(probe, hn::Sub(x, x));
    }
    finite_ = hn::AllTrue(d, hn::Eq(probe, hn::Zero(d)));
    low_ = hn::GetLane(hn::MinOfLanes(d, low));
    high_ = hn::GetLane(hn::MaxOfLanes(d, high));
    std::fill_n(&values_[cells_], kWidth, -kInfinity<T>);
  }

  // Orders the first `wanted` ranks, or all if a cell is not finite, and returns how many.
  int Sort(int wanted) {
    int count = 0;
    if (!finite_ || wanted > cells_ - cells_ / 4) {
      for (; count < cells_; ++count) entries_[count] = SortEntry(values_[count], count);
    } else {
      count = CollectAbove(Threshold(wanted));
    }
    if (count < 12 || HWY_TARGET == HWY_SCALAR) {  // There vqsort refuses 128-bit keys.
      std::sort(entries_.begin(), entries_.begin() + count);
    } else {
      sorter_(entries_.data(), count, hwy::SortAscending());
    }
    // Too few exceed the minimum: its first copies come next.
    for (int at = 0; count < wanted; ++at) {
      if (values_[at] == low_) entries_[count++] = SortEntry(low_, at);
    }
    return finite_ ? wanted : cells_;
  }

  int Position(int rank) const { return PositionOf(entries_[rank]); }
  T Value(int rank) const { return values_[Position(rank)]; }

 private:
  int CountAbove(T threshold) const {
    const D d;
    size_t count = 0;
    for (int at = 0; at < cells_; at += kWidth) {
      count += hn::CountTrue(d, hn::Gt(hn::LoadU(d, &values_[at]), hn::Set(d, threshold)));
    }
    return static_cast<int>(count);
  }

  // A value that few more than `wanted` cells exceed, if a short bisection finds one. It is the
  // minimum unless at least `wanted` do.
  T Threshold(int wanted) const {
    T low = low_, high = high_;
    for (int round = 0; round < 12; ++round) {
      const T middle = low / 2 + high / 2;
      if (middle <= low) break;
      const int count = CountAbove(middle);
      (count >= wanted ? low : high) = middle;
      if (count >= wanted && count <= wanted + wanted / 8 + 3) break;
    }
    return low;
  }

  int CollectAbove(T threshold) {
    const D d;
    const hn::RebindToUnsigned<D> du;
    size_t count = 0;
    [[maybe_unused]] auto position = hn::Iota(du, 0);
    for (int at = 0; at < cells_; at += kWidth) {
      const auto above =
          hn::RebindMask(du, hn::Gt(hn::LoadU(d, &values_[at]), hn::Set(d, threshold)));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
      hn::StoreU(hn::Compress(position, above), du, &positions_[count]);
      count += hn::CountTrue(du, above);
      position = hn::Add(position, hn::Set(du, kWidth));
#else  // Elsewhere Compress is a slow look-up. A vector has at most eight lanes.
      uint8_t bits[8];
      hn::StoreMaskBits(du, above, bits);
      for (unsigned left = bits[0]; left != 0; left &= left - 1) {
        positions_[count++] = at + __builtin_ctz(left);
      }
#endif
    }
    for (size_t i = 0; i < count; ++i) {
      entries_[i] = SortEntry(values_[positions_[i]], static_cast<int>(positions_[i]));
    }
    return static_cast<int>(count);
  }

  std::vector<T> values_;
  std::vector<WordOf<T>> positions_;
  std::vector<decltype(SortEntry(T(), 0))> entries_;
  hwy::Sorter sorter_;
  int cells_ = 0;
  T low_ = 0, high_ = 0;
  bool finite_ = true;
};

template <typename T>
void ForwardWindow(const PoolProblem<T>& problem, const PoolArrays<T>& arrays,
                   const WindowPlace& place, WindowSorter<T>& sorter) {
  const scalar::One<T> d;
  const RankTable<T>& table = problem.table;
  const int cells = place.size();
  if (cells > 0) sorter.Load(arrays.input, place);
  if (Samples(problem.reduction)) {
    T value = 0;
    auto picked = scalar::SetWords(d, scalar::kNoCell);
    if (cells > 0) {
      const T draw = WindowDraw(problem.key, place.index, place.col);
      const int rank = static_cast<int>(scalar::DrawRank(d, draw, cells, table));
      sorter.Sort(rank + 1);
      const bool poisoned = scalar::IsNaN(sorter.Value(0));
      value = sorter.Value(poisoned ? 0 : rank);
      if (!poisoned) picked = sorter.Position(rank);
    }
    arrays.output[place.index] = value;
    if (arrays.state) arrays.state[place.index] = picked;
    return;
  }
  const int depth = std::min(table.depth, cells), sorted = cells > 0 ? sorter.Sort(depth) : 0;
  double sum = 0;
  for (int rank = 0; rank < sorted; ++rank) {
    sum += scalar::RankTerm(d, sorter.Value(rank), rank, cells, table);
  }
  arrays.output[place.index] = static_cast<T>(sum);
  if (!arrays.state) return;
  WordOf<T>* const order = arrays.state + int64_t{place.index} * table.depth;
  for (int rank = 0; rank < depth; ++rank) order[rank] = sorter.Position(rank);
}

template <typename T>
void BackwardWindow(const PoolProblem<T>& problem, const PoolArrays<T>& arrays,
                    const WindowPlace& place, WindowSorter<T>& sorter) {
  const scalar::One<T> d;
  const RankTable<T> table = problem.table;
  const int cells = place.size();
  if (cells == 0) return;
  const T gradient = arrays.output_diff[place.index];
  const auto diff = [&](int position) -> T& {
    const bool contiguous = place.cols == place.pitch;
    return arrays.input_diff[contiguous ? place.first_cell + position : place.CellAt(position)];
  };
  if (Samples(problem.reduction)) {
    const WordOf<T> picked = arrays.saved_state[place.index];
    if (picked != scalar::SetWords(d, scalar::kNoCell)) diff(picked) += gradient;
    return;
  }
  const int depth = std::min(table.depth, cells);
  const WordOf<T>* const saved = arrays.saved_state;
  if (!saved) {
    sorter.Load(arrays.input, place);
    sorter.Sort(depth);
  }
  for (int rank = 0; rank < depth; ++rank) {
    const int position =
        saved ? saved[int64_t{place.index} * table.depth + rank] : sorter.Position(rank);
    diff(position) += scalar::RankGradient(d, gradient, rank, cells, table);
  }
}

template <typename T>
void Pool(const PoolProblem<T>& problem, const PoolArrays<T>& arrays) {
  const PoolGeometry& g = problem.geometry;
  const int threads = std::min(PoolThreads(g), g.Windows());
  std::vector<WindowSorter<T>> sorters;
  for (int i = 0; i < threads; ++i) sorters.emplace_back(arrays.saved_state ? 0 : g.MostCells());
  ForEachWindow(g, arrays, threads, [&](const WindowPlace& place) HWY_ATTR {
    const auto pass = arrays.forward() ? ForwardWindow<T> : BackwardWindow<T>;
    pass(problem, arrays, place, sorters[omp_get_thread_num()]);
  });
}

}  // namespace

void PoolFloatBySorting(const PoolProblem<float>& problem, const PoolArrays<float>& arrays) {
  Pool(problem, arrays);
}

void PoolDoubleBySorting(const PoolProblem<double>& problem, const PoolArrays<double>& arrays) {
  Pool(problem, arrays);
}

}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(PoolFloatBySorting);
HWY_EXPORT(PoolDoubleBySorting);

void PoolBySorting(const PoolProblem<float>& problem, const PoolArrays<float>& arrays) {
  HWY_DYNAMIC_DISPATCH(PoolFloatBySorting)(problem, arrays);
}

void PoolBySorting(const PoolProblem<double>& problem, const PoolArrays<double>& arrays) {
  HWY_DYNAMIC_DISPATCH(PoolDoubleBySorting)(problem, arrays);
}

}  // namespace caffe::kernels
#endif
