// window_math-inl.h over SIMD lanes, applied to runs of equally shaped windows in a tile.
#if defined(CAFFE_KERNELS_POOLING_CPU_WINDOWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_POOLING_CPU_WINDOWS_INL_H_
#undef CAFFE_KERNELS_POOLING_CPU_WINDOWS_INL_H_
#else
#define CAFFE_KERNELS_POOLING_CPU_WINDOWS_INL_H_
#endif

#include <hwy/highway.h>

#include "caffe/kernels/pooling/cpu/tiles-inl.h"
#include "caffe/kernels/pooling/scalar_math.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE::pooling {

template <class V>
HWY_INLINE V Product(V a, V b) {
  V product = Mul(a, b);
#if HWY_TARGET == HWY_EMU128
  asm("" : "+m"(product));
#else
  CAFFE_HIDE_ORIGIN(product.raw);
#endif
  return product;
}

template <class Mask, class V>
HWY_INLINE V AddIf(Mask mask, V a, V b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return IfThenElse(mask, Add(a, b), a);  // One masked addition.
#else
  return Add(a, IfThenElseZero(mask, b));
#endif
}

// table[index] for indices below `size`. Shuffles beat a gather while the table is a few vectors.
template <class D>
HWY_INLINE Vec<D> Lookup(D d, const TFromD<D>* table, Vec<RebindToUnsigned<D>> index, int size) {
  constexpr int kWidth = kLanes<TFromD<D>>;
  const RebindToSigned<D> di;
  const auto position = BitCast(di, index);
  if (kWidth == 1 || size > 8 * kWidth) return GatherIndex(d, table, position);
  const auto within = IndicesFromVec(d, And(position, Set(di, kWidth - 1)));
  Vec<D> found = TableLookupLanes(LoadU(d, table), within);
  for (int base = kWidth; base < size; base += kWidth) {
    // A 3 x 3 window is one entry past eight lanes, which needs no shuffle.
    const Vec<D> later =
        base + 1 == size ? Set(d, table[base]) : TableLookupLanes(LoadU(d, table + base), within);
    found = IfThenElse(RebindMask(d, Gt(position, Set(di, base - 1))), later, found);
  }
  return found;
}

template <typename Word, uint64_t kWord>
[[gnu::visibility("hidden")]] inline Word never_written = static_cast<Word>(kWord);

// One of more constants than there are registers. As a variable it is broadcast from memory, for
// free; a literal would go through a general register on every use.
template <uint64_t kWord, class D>
HWY_INLINE auto RareConstant(D) {
  return Set(RebindToUnsigned<D>(), never_written<WordOf<TFromD<D>>, kWord>);
}

#define CAFFE_LANES_LAMBDA HWY_ATTR
#include "caffe/kernels/pooling/window_math-inl.h"
#undef CAFFE_LANES_LAMBDA

// Neighbouring windows of one output row that have the same real rows and columns. All pointers
// lead into tiles, to the run's first window.
template <typename T>
struct WindowRun {
  int windows, rows, cols;
  int pitch, stride;  // In cells.
  const T* input;
  const T* draws;
  T* output;
  T* state;
  const T* output_diff;
  const T* saved_state;
  T* input_diff;
  T* scratch;         // Two cells for each cell of a window.
  bool packed_ranks;  // The state holds them.
  T divisor;
  RankTable<T> table;
};

template <class D>
struct TileWindow : MemoryWindow<D, kLanes<TFromD<D>>> {
  TFromD<D>* scratch;
};

template <class D>
struct ScratchRanks {
  TFromD<D>* ranks;
  Words<D> packed;

  Words<D> Get(int position) const {
    return BitCast(RebindToUnsigned<D>(), Load(D(), ranks + position * kLanes<TFromD<D>>));
  }
  void Put(int position, Words<D> rank) const {
    Store(BitCast(D(), rank), D(), ranks + position * kLanes<TFromD<D>>);
  }
  Words<D> operator()(Cell cell, Vec<D>) const { return Get(cell.position); }
};

// The pairwise swaps of the register version, a block of earlier cells at a time.
template <class D>
HWY_NOINLINE ScratchRanks<D> RankCells(D d, const TileWindow<D>& window) {
  constexpr int kWidth = kLanes<TFromD<D>>, kBlock = 4;
  const int cells = window.size();
  TFromD<D>* const values = window.scratch;
  ScratchRanks<D> ranks = {values + cells * kWidth, SetWords(d, 0)};
  window.ForEach([&](Cell cell, Vec<D> x) HWY_ATTR {
    Store(x, d, values + cell.position * kWidth);
    ranks.Put(cell.position, SetWords(d, cell.position));
  });
  const auto swap_if_overtaken = [&](Vec<D> earlier, Words<D>& earlier_rank, Vec<D> later,
                                     Words<D>& later_rank) HWY_ATTR {
    const auto swap = RebindMask(RebindToUnsigned<D>(), Overtakes(later, earlier));
#if HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 || !HWY_ARCH_X86
    const Words<D> minus_one = VecFromMask(RebindToUnsigned<D>(), swap);
    earlier_rank = earlier_rank - minus_one;
    later_rank = later_rank + minus_one;
#else
    earlier_rank = AddIf(swap, earlier_rank, SetWords(d, 1));
    later_rank = AddIf(swap, later_rank, SetWords(d, ~uint64_t{0}));
#endif
  };
  const auto rank_block = [&](auto block_size, int first) HWY_ATTR {
    constexpr int kSize = decltype(block_size)::value;
    Vec<D> x[kSize];
    Words<D> rank[kSize];
    Unroll<kSize>([&](int j) HWY_ATTR {
      x[j] = Load(d, values + (first + j) * kWidth);
      rank[j] = ranks.Get(first + j);
      Unroll<kSize>([&](int i) HWY_ATTR {
        if (i < j) swap_if_overtaken(x[i], rank[i], x[j], rank[j]);
      });
    });
    for (int j = first + kSize; j < cells; ++j) {
      const Vec<D> later = Load(d, values + j * kWidth);
      Words<D> later_rank = ranks.Get(j);
      Unroll<kSize>([&](int i) HWY_ATTR { swap_if_overtaken(x[i], rank[i], later, later_rank); });
      ranks.Put(j, later_rank);
    }
    Unroll<kSize>([&](int i) HWY_ATTR { ranks.Put(first + i, rank[i]); });
  };
  int first = 0;
  for (; first + kBlock <= cells; first += kBlock) {
    rank_block(std::integral_constant<int, kBlock>(), first);
  }
  for (; first + 1 < cells; ++first) rank_block(std::integral_constant<int, 1>(), first);
  if (cells <= kMostPackedRanks) {
    for (int i = cells - 2; i >= 0; --i) ranks.packed = ShiftLeft<4>(ranks.packed) + ranks.Get(i);
  }
  return ranks;
}

// Window `index` of a run: in registers, or in the tile if kRows is 0.
template <int kRows, int kCols, typename T>
HWY_INLINE auto WindowOf(const WindowRun<T>& run, int index) {
  using D = ScalableTag<T>;
  const T* first = run.input + int64_t{index} * run.stride * kLanes<T>;
  if constexpr (kRows == 0) {
    return TileWindow<D>{{first, run.rows, run.cols, run.pitch}, run.scratch};
  } else {
    RegisterWindow<D, kRows, kCols> window;
    Unroll<kRows * kCols>([&](int i) HWY_ATTR {
      window.x[i] = Load(D(), first + (int64_t{i / kCols} * run.pitch + i % kCols) * kLanes<T>);
    });
    return window;
  }
}

template <Reduction kReduction, int kRows, int kCols, typename T>
HWY_NOINLINE HWY_FLATTEN void ForwardRun(const WindowRun<T>& shared) {
  using D = ScalableTag<T>;
  const D d;
  const WindowRun<T> run = shared;  // Stores to the tiles cannot change a copy.
  Vec<D> nan_unless_finite = Zero(d);
  for (int i = 0; i < run.windows; ++i) {
    const int64_t at = int64_t{i} * kLanes<T>;
    const Vec<D> draw = Samples(kReduction) ? Load(d, run.draws + at) : Zero(d);
    const Pooled<D> pooled = ReduceWindow<kReduction>(
        d, WindowOf<kRows, kCols>(run, i), WindowInputs<D>{run.table, run.divisor, draw});
    Store(pooled.value, d, run.output + at);
    if (PicksOneCell(kReduction) || UsesRanks(kReduction)) {
      Store(BitCast(d, pooled.state), d, run.state + at);
    }
    nan_unless_finite = MulAdd(pooled.value, Zero(d), nan_unless_finite);
  }
  if constexpr (kReduction == Reduction::kRankWeighted && kRows > 0) {
    if (AllFalse(d, IsNaN(nan_unless_finite))) return;
    // Only the results that are not finite change, so that none depends on its neighbours.
    for (int i = 0; i < run.windows; ++i) {
      const auto window = WindowOf<0, 0>(run, i);
      T* const output = run.output + int64_t{i} * kLanes<T>;
      const Vec<D> quick = Load(d, output);
      if (AllTrue(d, IsFinite(quick))) continue;
      const Vec<D> careful = CarefulRankSum(d, window, RankCells(d, window), run.table);
      Store(IfThenElse(IsFinite(quick), quick, careful), d, output);
    }
  }
}

template <Reduction kReduction, int kRows, int kCols, typename T>
HWY_NOINLINE HWY_FLATTEN void BackwardRun(const WindowRun<T>& shared) {
  using D = ScalableTag<T>;
  const D d;
  const WindowRun<T> run = shared;
  for (int i = 0; i < run.windows; ++i) {
    const int64_t at = int64_t{i} * kLanes<T>;
    const auto window = WindowOf<kRows, kCols>(run, i);
    const Vec<D> gradient = Load(d, run.output_diff + at);
    const Words<D> state = BitCast(RebindToUnsigned<D>(), Load(d, run.saved_state + at));
    const auto add = [&](Cell cell, Vec<D> share) HWY_ATTR {
      T* to =
          run.input_diff + at * run.stride + (int64_t{cell.row} * run.pitch + cell.col) * kLanes<T>;
      Store(Load(d, to) + share, d, to);
    };
    if constexpr (kReduction == Reduction::kRankWeighted && kRows > 0) {
      SpreadByRank(d, window, UnpackedRanks<kRows * kCols>(d, state), run.table, gradient, add);
    } else if (kReduction == Reduction::kRankWeighted && run.packed_ranks) {
      const ScratchRanks<D> ranks = {run.scratch, state};
      UnpackRanks(d, state, window.size(), [&](int j, Words<D> r) HWY_ATTR { ranks.Put(j, r); });
      SpreadByRank(d, window, ranks, run.table, gradient, add);
    } else {
      SpreadGradient<kReduction>(d, window, WindowInputs<D>{run.table, run.divisor, Zero(d)}, state,
                                 gradient, add);
    }
  }
}

// The code for each shape of window, in one direction.
template <typename T>
class RunKernels {
 public:
  using Kernel = void (*)(const WindowRun<T>&);

  template <Reduction kReduction, bool kForward>
  static RunKernels For(bool packed_ranks) {
    RunKernels kernels;
    kernels.any_ = Instance<kReduction, kForward, 0, 0>();
    std::fill_n(&kernels.small_[0][0], 4, kernels.any_);
    if constexpr (kLanes<T> > 1) {
      if (kReduction == Reduction::kRankWeighted && !kForward && !packed_ranks) return kernels;
      kernels.small_[0][0] = Instance<kReduction, kForward, 2, 2>();
      kernels.small_[1][1] = Instance<kReduction, kForward, 3, 3>();
      if constexpr (sizeof(T) == 4) {  // The edges of 3 x 3 windows.
        kernels.small_[0][1] = Instance<kReduction, kForward, 2, 3>();
        kernels.small_[1][0] = Instance<kReduction, kForward, 3, 2>();
      }
    }
    return kernels;
  }

  void operator()(const WindowRun<T>& run) const {
    const unsigned row = run.rows - 2, col = run.cols - 2;
    (row < 2 && col < 2 ? small_[row][col] : any_)(run);
  }

 private:
  template <Reduction kReduction, bool kForward, int kRows, int kCols>
  static Kernel Instance() {
    if constexpr (kForward) {
      return ForwardRun<kReduction, kRows, kCols, T>;
    } else {
      constexpr Reduction kSame = PicksOneCell(kReduction) ? Reduction::kMax : kReduction;
      return BackwardRun<kSame, kRows, kCols, T>;
    }
  }

  Kernel any_, small_[2][2];
};

}  // namespace caffe::kernels::HWY_NAMESPACE::pooling
HWY_AFTER_NAMESPACE();

#endif  // CAFFE_KERNELS_POOLING_CPU_WINDOWS_INL_H_
