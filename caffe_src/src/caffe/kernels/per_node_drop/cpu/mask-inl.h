// kernels/per_node_drop/mask.hpp with one input in each lane.
//
// DropLanes and GaussianLanes have one interface, so that each kernel is written once. Draw()
// stores the draws of kWordLanes inputs as kCellsPerDraw cells. Load() reads a vector of them back,
// Factor() picks one unit of the group, and Times() and MulAdd() apply it, short of Scale().
#if defined(CAFFE_KERNELS_PER_NODE_DROP_CPU_MASK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_PER_NODE_DROP_CPU_MASK_INL_H_
#undef CAFFE_KERNELS_PER_NODE_DROP_CPU_MASK_INL_H_
#else
#define CAFFE_KERNELS_PER_NODE_DROP_CPU_MASK_INL_H_
#endif

#include <hwy/highway.h>

#include "caffe/kernels/common/cpu/partial-inl.h"
#include "caffe/kernels/dropout/cpu/mask-inl.h"
#include "caffe/kernels/per_node_drop/mask.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {

template <class T>
struct DropLanes {
  using Value = T;
  using D = ValueTag<T>;
  using V = hn::Vec<D>;
  using Cell = uint32_t;
  using Bits = hn::Vec<hn::RebindToUnsigned<D>>;
  static constexpr int kGroup = kBitsPerWord;
  static constexpr int kCellsPerDraw = kWordLanes;

  static T Scale(const PerNodeMask& mask) { return static_cast<T>(mask.scale); }
  static HWY_INLINE void Draw(const PerNodeMask& mask, DrawSite site, Cell* cells) {
    hn::StoreU(KeepBitLanes(mask, site), WordTag(), cells);
  }
  static HWY_INLINE Bits Load(const Cell* cells) { return LoadKeepBits(D(), cells); }
  static HWY_INLINE Bits Select(int unit) { return SelectBit(D(), unit); }
  static HWY_INLINE hn::Mask<D> Factor(Bits draw, Bits unit) { return IsKept(D(), draw, unit); }
  static HWY_INLINE V Times(hn::Mask<D> kept, V a) { return hn::IfThenElseZero(kept, a); }
  static HWY_INLINE V MulAdd(hn::Mask<D> kept, V a, V b, V sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    return hn::IfThenElse(kept, hn::MulAdd(a, b, sum), sum);  // one masked instruction
#else
    return hn::MulAdd(Times(kept, a), b, sum);
#endif
  }
};

template <class T>
struct GaussianLanes {
  using Value = T;
  using D = ValueTag<T>;
  using V = hn::Vec<D>;
  using Cell = float;
  static constexpr int kGroup = kGaussianGroup;
  static constexpr int kCellsPerDraw = kGroup * kWordLanes;

  static T Scale(const PerNodeMask&) { return 1; }
  static HWY_INLINE void Draw(const PerNodeMask& mask, DrawSite site, Cell* cells) {
    const PhiloxVectors<WordTag> words = DrawWordLanes(mask.key, site, 0);
#pragma GCC unroll 4
    for (int pair = 0; pair < 4; ++pair) {
      BoxMuller(words.word[pair], mask.sigma, cells + 2 * pair * kWordLanes);
    }
  }
  static HWY_INLINE const Cell* Load(const Cell* cells) { return cells; }
  static HWY_INLINE int Select(int unit) { return unit * kWordLanes; }
  static HWY_INLINE V Factor(const Cell* draw, int unit) {
    const auto factor = hn::LoadU(hn::Rebind<float, D>(), draw + unit);
    if constexpr (sizeof(T) == sizeof(float)) {
      return factor;
    } else {
      return hn::PromoteTo(D(), factor);
    }
  }
  static HWY_INLINE V Times(V factor, V a) { return hn::Mul(factor, a); }
  static HWY_INLINE V MulAdd(V factor, V a, V b, V sum) {
    return hn::MulAdd(Times(factor, a), b, sum);
  }

 private:
  using Floats = hn::Rebind<float, WordTag>;
  using Integers = hn::RebindToSigned<WordTag>;

  template <class... Higher>
  static HWY_INLINE hn::Vec<Floats> Polynomial(hn::Vec<Floats> x, float lowest, Higher... higher) {
    if constexpr (sizeof...(higher) == 0) {
      return hn::Set(Floats(), lowest);
    } else {
      return hn::MulAdd(Polynomial(x, higher...), x, hn::Set(Floats(), lowest));
    }
  }

  // The polynomials are Chebyshev interpolants, right to 5e-7 on the narrow ranges met here, which
  // makes them much shorter than a general logarithm and sine.
  static HWY_INLINE void BoxMuller(hn::Vec<WordTag> word, float sigma, float* cells) {
    const Floats f;
    const Integers i;
    const WordTag u;
    // uniform = 2^exponent (1 + fraction), with 1 + fraction in [sqrt(1/2), sqrt(2)).
    const auto uniform =
        hn::MulAdd(hn::ConvertTo(f, hn::BitCast(i, hn::ShiftRight<kAngleBits>(word))),
                   hn::Set(f, 1.f / (1 << kRadiusBits)), hn::Set(f, 0.5f / (1 << kRadiusBits)));
    const auto root_half = hn::BitCast(i, hn::Set(f, 0.70710678f));
    const auto bits = hn::Sub(hn::BitCast(i, uniform), root_half);
    const auto exponent = hn::ConvertTo(f, hn::ShiftRight<23>(bits));
    const auto fraction = hn::Sub(
        hn::BitCast(f, hn::Add(hn::And(bits, hn::Set(i, 0x7FFFFF)), root_half)), hn::Set(f, 1.f));
    const auto minus_two_log =
        hn::MulAdd(Polynomial(fraction, -1.99999994f, 1.00000750f, -0.66669212f, 0.49937814f,
                              -0.39826696f, 0.34556412f, -0.32252496f, 0.19790701f),
                   fraction, hn::Mul(exponent, hn::Set(f, -1.38629436f)));
    const auto sign = hn::And(hn::ShiftLeft<32 - kAngleBits>(word), hn::Set(u, 1u << 31));
    const auto radius =
        hn::Mul(hn::Sqrt(minus_two_log), hn::Xor(hn::BitCast(f, sign), hn::Set(f, sigma)));

    const auto half_turns =
        hn::MulAdd(hn::ConvertTo(f, hn::BitCast(i, hn::And(word, hn::Set(u, kHalfTurn - 1)))),
                   hn::Set(f, 1.f / kHalfTurn), hn::Set(f, -kZeroAngle / kHalfTurn));
    const auto square = hn::Mul(half_turns, half_turns);
    const auto cosine =
        Polynomial(square, 0.99999995f, -4.93479280f, 4.05841079f, -1.33187297f, 0.21968242f);
    const auto sine = hn::Mul(half_turns, Polynomial(square, 3.14159264f, -5.16771008f, 2.55007739f,
                                                     -0.59829041f, 0.07765591f));
    hn::StoreU(hn::MulAdd(radius, cosine, hn::Set(f, 1.f)), f, cells);
    hn::StoreU(hn::MulAdd(radius, sine, hn::Set(f, 1.f)), f, cells + kWordLanes);
  }
};

// Where the draw for `column` lies in a row that DrawRow filled.
template <class Lanes>
constexpr size_t CellIndex(size_t column) {
  return column / kWordLanes * Lanes::kCellsPerDraw + column % kWordLanes;
}

// Draws `columns` inputs from site.column on, `stride` cells from one vector's draw to the next.
template <class Lanes>
HWY_NOINLINE void DrawRow(const PerNodeMask mask, DrawSite site, int columns,
                          typename Lanes::Cell* HWY_RESTRICT cells,
                          size_t stride = Lanes::kCellsPerDraw) {
  for (int column = 0; column < columns; column += kWordLanes, cells += stride) {
    Lanes::Draw(mask, {site.column + column, site.group, site.sample}, cells);
  }
}

// Tiles are sized to fill the register file.
constexpr bool kManyRegisters = HWY_ARCH_X86 ? HWY_TARGET <= HWY_AVX3 : HWY_TARGET != HWY_SCALAR;

}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // CAFFE_KERNELS_PER_NODE_DROP_CPU_MASK_INL_H_
