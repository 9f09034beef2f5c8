// The arithmetic of one pooling window, for every method.
//
// This file has no include guard. It is compiled once over plain numbers (scalar_math.hpp, for the
// host and the GPU) and once for each SIMD target, where every lane holds a window of its own. The
// including namespace supplies the operations, under Highway's names; D is their tag type. Whatever
// decides a draw uses correctly rounded operations in a fixed order, so all of them agree to the
// bit: Product() is a multiplication that no compiler may fuse with an addition.
//
// A window type has size(), ForEach(visit, end_row), Cache(f), OrZero(x) and an overload of
// RankCells(). It is never empty.

template <class D>
using Words = Vec<RebindToUnsigned<D>>;

template <class D>
CAFFE_HOST_DEVICE Words<D> SetWords(D, uint64_t word) {
  return Set(RebindToUnsigned<D>(), static_cast<WordOf<TFromD<D>>>(word));
}

// The position of the picked cell where none was picked.
constexpr uint64_t kNoCell = ~uint64_t{0};

struct Cell {
  int row, col, position;
};

struct DoNothing {
  CAFFE_HOST_DEVICE void operator()() const {}
};

// What a window's result depends on besides its cells.
template <class D>
struct WindowInputs {
  const RankTable<TFromD<D>>& table;
  TFromD<D> divisor;  // Only for kAverage.
  Vec<D> draw;        // Only for sampling.
};

template <class D>
struct Pooled {
  Vec<D> value;
  Words<D> state;  // The picked cell's position, or packed ranks.
};

// Windows in registers

template <int kValue>
struct Constant {
  static constexpr int value = kValue;
  CAFFE_HOST_DEVICE constexpr operator int() const { return kValue; }  // NOLINT: stands for an int.
};

template <class Visit, int... kIndex>
CAFFE_HOST_DEVICE void UnrollOver(Visit& visit, std::integer_sequence<int, kIndex...>) {
  (visit(Constant<kIndex>()), ...);
}

// A loop that is always unrolled, so that the arrays it indexes stay in registers.
template <int kCount, class Visit>
CAFFE_HOST_DEVICE void Unroll(Visit visit) {
  UnrollOver(visit, std::make_integer_sequence<int, kCount>());
}

template <class Value, int kCount>
struct PerCell {
  Value values[kCount];

  template <class... Unused>
  CAFFE_HOST_DEVICE Value operator()(Cell cell, Unused...) const {
    return values[cell.position];
  }
};

// With kMayLackCells, the absent cells of a clipped window are -infinity and all others finite.
template <class D, int kRows, int kCols, bool kMayLackCells = false>
struct RegisterWindow {
  static constexpr int kCells = kRows * kCols;
  Vec<D> x[kCells];
  int real_cells;

  CAFFE_HOST_DEVICE int size() const { return kMayLackCells ? real_cells : kCells; }

  template <class Visit, class EndRow = DoNothing>
  CAFFE_HOST_DEVICE void ForEach(Visit visit, EndRow end_row = {}) const {
    Unroll<kCells>([&](int i) CAFFE_LANES_LAMBDA {
      visit(Cell{i / kCols, i % kCols, i}, x[i]);
      if (i % kCols == kCols - 1) end_row();
    });
  }

  // A function of (cell, x) that gives f(x).
  template <class Function>
  CAFFE_HOST_DEVICE auto Cache(Function f) const {
    PerCell<Vec<D>, kCells> cache;
    Unroll<kCells>([&](int i) CAFFE_LANES_LAMBDA { cache.values[i] = f(x[i]); });
    return cache;
  }

  CAFFE_HOST_DEVICE Vec<D> OrZero(Vec<D> value) const {
    if (!kMayLackCells) return value;
    return IfThenZeroElse(value == Set(D(), -kInfinity<TFromD<D>>), value);
  }
};

// Windows in memory

// A cell holds kWidth values, one for each lane.
template <class D, int kWidth = 1>
struct MemoryWindow {
  const TFromD<D>* first;
  int rows, cols, pitch;

  CAFFE_HOST_DEVICE int size() const { return rows * cols; }
  CAFFE_HOST_DEVICE Vec<D> OrZero(Vec<D> value) const { return value; }

  template <class Visit, class EndRow = DoNothing>
  CAFFE_HOST_DEVICE void ForEach(Visit visit, EndRow end_row = {}) const {
    for (int row = 0; row < rows; ++row) {
      const TFromD<D>* line = first + static_cast<int64_t>(row) * pitch * kWidth;
      for (int col = 0; col < cols; ++col) {
        visit(Cell{row, col, row * cols + col}, Load(D(), line + col * kWidth));
      }
      end_row();
    }
  }

  template <class Function>
  CAFFE_HOST_DEVICE auto Cache(Function f) const {
    return [f](Cell, Vec<D> x) CAFFE_LANES_LAMBDA { return f(x); };
  }
};

// Adds row by row, which keeps the rounding error of large windows small.
template <class D, class Window, class Term>
CAFFE_HOST_DEVICE Vec<D> SumOver(D d, const Window& window, Term term) {
  Vec<D> total = Set(d, -0.0), row = total;  // Adding to -0 is exact, and so costs nothing.
  window.ForEach([&](Cell cell, Vec<D> x) CAFFE_LANES_LAMBDA { row = row + term(cell, x); },
                 [&]() CAFFE_LANES_LAMBDA {
                   total = total + row;
                   row = Set(d, -0.0);
                 });
  return total;
}

// A cell's part of a gradient. Weight 0 gives 0 even if the gradient is not finite.
template <class D>
CAFFE_HOST_DEVICE Vec<D> Share(D d, Vec<D> gradient, Vec<D> weight) {
  return IfThenZeroElse(weight == Zero(d), gradient * weight);
}

// Ranks

// The tie order: of two equal cells, the earlier ranks first.
template <class V>
CAFFE_HOST_DEVICE auto Overtakes(V later, V earlier) {
  return later > earlier;
}

// The ranks of up to nine cells fit 32 bits: four each for eight, and the last is the one left.
constexpr int kMostPackedRanks = 9;

CAFFE_HOST_DEVICE constexpr uint32_t RankUnit(int position, int cells) {
  return position + 1 < cells ? uint32_t{1} << 4 * position : 0;
}

// Calls visit(position, rank).
template <class D, class Visit>
CAFFE_HOST_DEVICE void UnpackRanks(D d, Words<D> packed, int cells, Visit visit) {
  Words<D> left = SetWords(d, cells * (cells - 1) / 2);
  Unroll<kMostPackedRanks - 1>([&](int position) CAFFE_LANES_LAMBDA {
    if (position + 1 >= cells) return;
    const Words<D> rank = And(ShiftRightSame(packed, 4 * position), SetWords(d, 15));
    left = left - rank;
    visit(position, rank);
  });
  visit(cells - 1, left);
}

template <class D, int kCells>
struct RegisterRanks : PerCell<Words<D>, kCells> {
  Words<D> packed;
};

template <int kCells, class D>
CAFFE_HOST_DEVICE RegisterRanks<D, kCells> UnpackedRanks(D d, Words<D> packed) {
  RegisterRanks<D, kCells> ranks;
  ranks.packed = packed;
  UnpackRanks(d, packed, kCells,
              [&](int i, Words<D> rank) CAFFE_LANES_LAMBDA { ranks.values[i] = rank; });
  return ranks;
}

// Each cell starts at its position and swaps one place with every cell that it overtakes or that
// overtakes it. Even with NaNs, ranks stay below the number of cells.
template <class D, int kRows, int kCols, bool kMayLackCells>
CAFFE_HOST_DEVICE auto RankCells(D d,
                                 const RegisterWindow<D, kRows, kCols, kMayLackCells>& window) {
  constexpr int kCells = kRows * kCols;
  const auto for_each_pair = [&](auto visit) CAFFE_LANES_LAMBDA {
    Unroll<kCells>([&](auto j) CAFFE_LANES_LAMBDA {
      Unroll<decltype(j)::value>([&](auto i) CAFFE_LANES_LAMBDA {
        visit(i, j, RebindMask(RebindToUnsigned<D>(), Overtakes(window.x[j], window.x[i])));
      });
    });
  };
  if constexpr (kCells <= kMostPackedRanks) {
    // One addition moves both cells of a pair. Two sums halve the chain of dependent additions.
    Words<D> sums[2] = {SetWords(d, 0x76543210u & ((uint64_t{1} << 4 * (kCells - 1)) - 1)),
                        SetWords(d, 0)};
    for_each_pair([&](auto i, auto j, auto swap) CAFFE_LANES_LAMBDA {
      constexpr uint64_t kStep =
          uint64_t{RankUnit(decltype(i)::value, kCells)} - RankUnit(decltype(j)::value, kCells);
      sums[(i + j) & 1] = AddIf(swap, sums[(i + j) & 1], RareConstant<kStep>(d));
    });
    return UnpackedRanks<kCells>(d, sums[0] + sums[1]);
  } else {
    RegisterRanks<D, kCells> ranks;
    ranks.packed = SetWords(d, 0);
    Unroll<kCells>([&](int i) CAFFE_LANES_LAMBDA { ranks.values[i] = SetWords(d, i); });
    for_each_pair([&](int i, int j, auto swap) CAFFE_LANES_LAMBDA {
      ranks.values[i] = AddIf(swap, ranks.values[i], SetWords(d, 1));
      ranks.values[j] = AddIf(swap, ranks.values[j], SetWords(d, ~uint64_t{0}));
    });
    return ranks;
  }
}

// Right whenever its result is finite; otherwise ask CarefulRankSum.
template <class D, class Window, class Ranks>
CAFFE_HOST_DEVICE Vec<D> QuickRankSum(D d, const Window& window, const Ranks& ranks,
                                      const RankTable<TFromD<D>>& table) {
  Vec<D> sum = Set(d, -0.0);
  window.ForEach([&](Cell cell, Vec<D> x) CAFFE_LANES_LAMBDA {
    sum = MulAdd(Lookup(d, table.weight, ranks(cell, x), window.size()), window.OrZero(x), sum);
  });
  return sum * Set(d, table.scale[window.size()]);
}

// A NaN always counts. An infinity counts unless its weight is exactly 0: underflow is no excuse.
template <class D>
CAFFE_HOST_DEVICE Vec<D> RankTerm(D d, Vec<D> x, Words<D> rank, int cells,
                                  const RankTable<TFromD<D>>& table) {
  const Vec<D> weight = Lookup(d, table.weight, rank, cells) * Set(d, table.scale[cells]);
  const auto live = RebindMask(d, rank < SetWords(d, table.live));
  return IfThenElse(IsInf(x), IfThenElseZero(live, x), weight * x);
}

template <class D, class Window, class Ranks>
CAFFE_HOST_DEVICE Vec<D> CarefulRankSum(D d, const Window& window, const Ranks& ranks,
                                        const RankTable<TFromD<D>>& table) {
  return SumOver(d, window, [&](Cell cell, Vec<D> x) CAFFE_LANES_LAMBDA {
    return RankTerm(d, window.OrZero(x), ranks(cell, x), window.size(), table);
  });
}

template <class D>
CAFFE_HOST_DEVICE Vec<D> RankGradient(D d, Vec<D> gradient, Words<D> rank, int cells,
                                      const RankTable<TFromD<D>>& table) {
  return Share(d, gradient * Set(d, table.scale[cells]), Lookup(d, table.weight, rank, cells));
}

// The rank that a uniform draw selects. kSlots, if not 0, is a bound on `cells` to unroll to.
template <int kSlots = 0, class D>
CAFFE_HOST_DEVICE Words<D> DrawRank(D d, Vec<D> draw, int cells,
                                    const RankTable<TFromD<D>>& table) {
  const Vec<D> target = Product(draw, Set(d, table.cumulative[cells]));  // Below that sum.
  Words<D> rank = SetWords(d, 0);
  const auto pass = [&](int r) CAFFE_LANES_LAMBDA {
    const auto beyond = Set(d, table.cumulative[r + 1]) <= target;
    rank = AddIf(RebindMask(RebindToUnsigned<D>(), beyond), rank, SetWords(d, 1));
  };
  if constexpr (kSlots > 0) {
    Unroll<kSlots - 1>(pass);
  } else {
    for (int r = 0; table.cumulative[r + 1] < table.cumulative[cells]; ++r) pass(r);
  }
  return rank;
}

template <class Window, class = void>
constexpr int kSlotsOf = 0;
template <class Window>
constexpr int kSlotsOf<Window, std::void_t<decltype(Window::kCells)>> = Window::kCells;

// Picking one cell

template <class D, class Mask>
CAFFE_HOST_DEVICE void PickIf(D d, Mask take, uint64_t position, Vec<D> x, Pooled<D>& picked) {
  picked.value = IfThenElse(take, x, picked.value);
  picked.state =
      IfThenElse(RebindMask(RebindToUnsigned<D>(), take), SetWords(d, position), picked.state);
}

template <class D, class Window>
CAFFE_HOST_DEVICE Pooled<D> PickLargest(D d, const Window& window) {
  Pooled<D> picked = {Set(d, -kInfinity<TFromD<D>>), SetWords(d, 0)};
  window.ForEach([&](Cell cell, Vec<D> x) CAFFE_LANES_LAMBDA {
    PickIf(d, Or(Overtakes(x, picked.value), IsNaN(x)), cell.position, x, picked);
  });
  return picked;
}

template <class D, class Window>
CAFFE_HOST_DEVICE Pooled<D> PickByRank(D d, const Window& window, const WindowInputs<D>& in) {
  const auto ranks = RankCells(d, window);
  const Words<D> drawn = DrawRank<kSlotsOf<Window>>(d, in.draw, window.size(), in.table);
  Pooled<D> picked = {Zero(d), SetWords(d, kNoCell)};
  auto poisoned = IsNaN(Zero(d));
  window.ForEach([&](Cell cell, Vec<D> x) CAFFE_LANES_LAMBDA {
    PickIf(d, RebindMask(d, ranks(cell, x) == drawn), cell.position, x, picked);
    poisoned = Or(poisoned, IsNaN(x));
  });
  PickIf(d, poisoned, kNoCell, Set(d, kNaN<TFromD<D>>), picked);
  return picked;
}

// Weights from values
//
// A Measure gives each cell a mass in [0, 1] relative to the window's largest value, so that
// nothing overflows. Infinite cells share all the mass, and a NaN has mass NaN.

// Mass proportional to max(x, 0).
template <class D>
struct ValueMeasure {
  using T = TFromD<D>;
  Vec<D> unit, inverse;

  static CAFFE_HOST_DEVICE ValueMeasure Below(Vec<D> peak) {
    const Vec<D> unit = Max(peak, Set(D(), kLeastNormal<T>));
    return {unit, Set(D(), 1) / unit};
  }
  CAFFE_HOST_DEVICE Vec<D> Mass(Vec<D> x) const {
    const Vec<D> mass = IfThenZeroElse(x <= Zero(D()), Product(x, inverse));
    return IfThenElse(x == Set(D(), kInfinity<T>), Set(D(), 1), mass);
  }
  // The expectation is Restore(the mean of Offset), and a cell's slope is Slope / the total mass.
  CAFFE_HOST_DEVICE Vec<D> Offset(Vec<D>, Vec<D> mass) const { return mass; }
  CAFFE_HOST_DEVICE Vec<D> Restore(Vec<D> mean) const { return unit * mean; }
  CAFFE_HOST_DEVICE Vec<D> Slope(Vec<D> x, Vec<D> mass, Vec<D> mean) const {
    return IfThenElseZero(x > Zero(D()), mass + mass - mean);
  }
};

// e^x for x from kLeastExponent to 0, to about one unit in the last place.
template <class D>
CAFFE_HOST_DEVICE Vec<D> ExpOfNegative(D d, Vec<D> x) {
  using T = TFromD<D>;
  constexpr bool kSingle = sizeof(T) == 4;
  constexpr int kDegree = kSingle ? 6 : 12;
  // Adding this rounds to an integer, which it leaves in the low bits with the exponent's bias.
  const Vec<D> shift = Set(d, static_cast<T>(kSingle ? 0x1.8p23 + 127 : 0x1.8p52 + 1023));
  const Vec<D> shifted = Product(x, Set(d, static_cast<T>(1.4426950408889634))) + shift;
  const Vec<D> twos = shifted - shift;
  // ln 2 in two parts, the first so short that its product is exact, fused or not.
  const Vec<D> rest = MulAdd(twos, Set(d, static_cast<T>(-0.693359375)), x) +
                      Product(twos, Set(d, static_cast<T>(2.1219444005469058277e-4)));
  double coefficient = kSingle ? 1.0 / 720 : 1.0 / 479001600;
  Vec<D> series = Set(d, static_cast<T>(coefficient));
  Unroll<kDegree>([&](int step) CAFFE_LANES_LAMBDA {
    coefficient *= kDegree - step;
    series = Product(series, rest) + Set(d, static_cast<T>(step + 2 >= kDegree ? 1 : coefficient));
  });
  const Words<D> power = ShiftLeft<kSingle ? 23 : 52>(BitCast(RebindToUnsigned<D>(), shifted));
  return Product(series, BitCast(d, power));
}

// Mass proportional to e^x.
template <class D>
struct SoftmaxMeasure {
  using T = TFromD<D>;
  static constexpr T kLeastExponent = sizeof(T) == 4 ? -87 : -708;
  Vec<D> peak;

  static CAFFE_HOST_DEVICE SoftmaxMeasure Below(Vec<D> peak) { return {peak}; }
  CAFFE_HOST_DEVICE Vec<D> Gap(Vec<D> x) const {
    const Vec<D> gap = IfThenZeroElse(x == peak, x - peak), least = Set(D(), kLeastExponent);
    return IfThenElse(gap < least, least, gap);
  }
  CAFFE_HOST_DEVICE Vec<D> Mass(Vec<D> x) const {
    const Vec<D> gap = Gap(x);
    return IfThenZeroElse(gap == Set(D(), kLeastExponent), ExpOfNegative(D(), gap));
  }
  CAFFE_HOST_DEVICE Vec<D> Offset(Vec<D> x, Vec<D>) const { return Gap(x); }
  CAFFE_HOST_DEVICE Vec<D> Restore(Vec<D> mean) const { return peak + mean; }
  CAFFE_HOST_DEVICE Vec<D> Slope(Vec<D> x, Vec<D> mass, Vec<D> mean) const {
    return mass * (Gap(x) - mean + Set(D(), 1));
  }
};

template <Reduction kReduction, class D>
using MeasureOf = std::conditional_t<kReduction == Reduction::kValueWeighted ||
                                         kReduction == Reduction::kValueSampled,
                                     ValueMeasure<D>, SoftmaxMeasure<D>>;

// Calls use(measure, a function of (cell, x) that gives the mass).
template <class Measure, class D, class Window, class Use>
CAFFE_HOST_DEVICE auto WithMasses(D d, const Window& window, Use use) {
  Vec<D> peak = Set(d, -kInfinity<TFromD<D>>);
  window.ForEach([&](Cell, Vec<D> x) CAFFE_LANES_LAMBDA { peak = Max(peak, x); });
  const Measure measure = Measure::Below(peak);
  const auto mass = window.Cache([&](Vec<D> x) CAFFE_LANES_LAMBDA { return measure.Mass(x); });
  return use(measure, mass);
}

// Takes the last cell whose predecessors' mass does not exceed the draw's share of the total.
template <class Measure, class D, class Window>
CAFFE_HOST_DEVICE Pooled<D> PickByMass(D d, const Window& window, Vec<D> draw) {
  return WithMasses<Measure>(d, window, [&](const Measure&, const auto& mass) CAFFE_LANES_LAMBDA {
    const Vec<D> total = SumOver(d, window, mass), target = Product(draw, total);
    Pooled<D> picked = {Set(d, kNaN<TFromD<D>>), SetWords(d, kNoCell)};
    Vec<D> above = Set(d, -0.0), left = above;
    window.ForEach(
        [&](Cell cell, Vec<D> x) CAFFE_LANES_LAMBDA {
          PickIf(d, above + left <= target, cell.position, x, picked);
          left = left + mass(cell, x);
        },
        [&]() CAFFE_LANES_LAMBDA {
          above = above + left;
          left = Set(d, -0.0);
        });
    PickIf(d, total == Zero(d), kNoCell, Zero(d), picked);
    return picked;
  });
}

// All that the expectation of a window and its derivative depend on.
template <class Measure, class D>
struct Moments {
  Measure measure;
  Vec<D> inverse_total, mean;

  CAFFE_HOST_DEVICE Vec<D> Expectation() const { return measure.Restore(mean); }
  CAFFE_HOST_DEVICE Vec<D> Gradient(Vec<D> gradient, Vec<D> x, Vec<D> mass) const {
    return Share(D(), gradient * inverse_total, measure.Slope(x, mass, mean));
  }
};

// Calls use(moments, a function of (cell, x) that gives the mass).
template <class Measure, class D, class Window, class Use>
CAFFE_HOST_DEVICE auto WithMoments(D d, const Window& window, Use use) {
  return WithMasses<Measure>(
      d, window, [&](const Measure& measure, const auto& masses) CAFFE_LANES_LAMBDA {
        Vec<D> moment = Set(d, -0.0), row_moment = moment, total = moment, row_total = moment;
        window.ForEach(
            [&](Cell cell, Vec<D> x) CAFFE_LANES_LAMBDA {
              const Vec<D> mass = masses(cell, x);
              row_total = row_total + mass;
              row_moment = MulAdd(mass, measure.Offset(x, mass), row_moment);
            },
            [&]() CAFFE_LANES_LAMBDA {
              total = total + row_total;
              moment = moment + row_moment;
              row_total = row_moment = Set(d, -0.0);
            });
        const Vec<D> inverse = IfThenZeroElse(total == Zero(d), Set(d, 1) / total);
        return use(Moments<Measure, D>{measure, inverse, moment * inverse}, masses);
      });
}

// Forward and backward

template <Reduction kReduction, class D, class Window>
CAFFE_HOST_DEVICE Pooled<D> ReduceWindow(D d, const Window& window, const WindowInputs<D>& in) {
  using Measure = MeasureOf<kReduction, D>;
  if constexpr (kReduction == Reduction::kMax) {
    return PickLargest(d, window);
  } else if constexpr (kReduction == Reduction::kAverage) {
    const auto value = [&](Cell, Vec<D> x) CAFFE_LANES_LAMBDA { return window.OrZero(x); };
    return {SumOver(d, window, value) / Set(d, in.divisor), SetWords(d, 0)};
  } else if constexpr (kReduction == Reduction::kRankWeighted) {
    // A window in registers may need a second look: see QuickRankSum.
    const auto ranks = RankCells(d, window);
    if constexpr (kSlotsOf<Window> > 0) {
      return {QuickRankSum(d, window, ranks, in.table), ranks.packed};
    } else {
      return {CarefulRankSum(d, window, ranks, in.table), ranks.packed};
    }
  } else if constexpr (kReduction == Reduction::kRankSampled) {
    return PickByRank(d, window, in);
  } else if constexpr (Samples(kReduction)) {
    return PickByMass<Measure>(d, window, in.draw);
  } else {
    const auto expectation = [](const auto& moments, const auto&)
                                 CAFFE_LANES_LAMBDA { return moments.Expectation(); };
    return {WithMoments<Measure>(d, window, expectation), SetWords(d, 0)};
  }
}

template <class D, class Window, class Ranks, class Emit>
CAFFE_HOST_DEVICE void SpreadByRank(D d, const Window& window, const Ranks& ranks,
                                    const RankTable<TFromD<D>>& table, Vec<D> gradient, Emit emit) {
  window.ForEach([&](Cell cell, Vec<D> x) CAFFE_LANES_LAMBDA {
    emit(cell, RankGradient(d, gradient, ranks(cell, x), window.size(), table));
  });
}

// Calls emit(cell, the cell's gradient) for every cell. `picked` is forward's state.
template <Reduction kReduction, class D, class Window, class Emit>
CAFFE_HOST_DEVICE void SpreadGradient(D d, const Window& window, const WindowInputs<D>& in,
                                      Words<D> picked, Vec<D> gradient, Emit emit) {
  if constexpr (PicksOneCell(kReduction)) {
    window.ForEach([&](Cell cell, Vec<D>) CAFFE_LANES_LAMBDA {
      emit(cell, IfThenElseZero(RebindMask(d, picked == SetWords(d, cell.position)), gradient));
    });
  } else if constexpr (kReduction == Reduction::kAverage) {
    const Vec<D> share = gradient / Set(d, in.divisor);
    window.ForEach([&](Cell cell, Vec<D>) CAFFE_LANES_LAMBDA { emit(cell, share); });
  } else if constexpr (kReduction == Reduction::kRankWeighted) {
    SpreadByRank(d, window, RankCells(d, window), in.table, gradient, emit);
  } else {
    WithMoments<MeasureOf<kReduction, D>>(
        d, window, [&](const auto& moments, const auto& mass) CAFFE_LANES_LAMBDA {
          window.ForEach([&](Cell cell, Vec<D> x) CAFFE_LANES_LAMBDA {
            emit(cell, moments.Gradient(gradient, x, mass(cell, x)));
          });
        });
  }
}
