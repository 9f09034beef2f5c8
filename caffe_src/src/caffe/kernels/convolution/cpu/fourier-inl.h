// The 12x12 real Fourier transform, one independent tile in each lane.

#if defined(CAFFE_KERNELS_CONVOLUTION_CPU_FOURIER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_CONVOLUTION_CPU_FOURIER_INL_H_
#undef CAFFE_KERNELS_CONVOLUTION_CPU_FOURIER_INL_H_
#else
#define CAFFE_KERNELS_CONVOLUTION_CPU_FOURIER_INL_H_
#endif

#include "caffe/kernels/common/cpu/floats-inl.h"
#include "caffe/kernels/convolution/cpu/algorithms.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE::fourier {

using namespace floats;

constexpr int kTile = kFourierTile;
constexpr int kHalf = kTile / 2;

struct Complex {
  Vector re, im;
};

HWY_INLINE Complex Plus(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
HWY_INLINE Complex Minus(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }

HWY_INLINE void Dft3(Complex& a, Complex& b, Complex& c) {
  const Vector half = Splat(0.5f), sine = Splat(0.86602540378443865f);
  const Complex sum = Plus(b, c), gap = Minus(b, c);
  const Complex mid = {hn::NegMulAdd(half, sum.re, a.re), hn::NegMulAdd(half, sum.im, a.im)};
  a = Plus(a, sum);
  b = {hn::MulAdd(sine, gap.im, mid.re), hn::NegMulAdd(sine, gap.re, mid.im)};
  c = {hn::NegMulAdd(sine, gap.im, mid.re), hn::MulAdd(sine, gap.re, mid.im)};
}

HWY_INLINE void Dft4(Complex a, Complex b, Complex c, Complex d, Complex& out0, Complex& out1,
                     Complex& out2, Complex& out3) {
  const Complex even_sum = Plus(a, c), even_gap = Minus(a, c);
  const Complex odd_sum = Plus(b, d), odd_gap = Minus(b, d);
  out0 = Plus(even_sum, odd_sum);
  out1 = {even_gap.re + odd_gap.im, even_gap.im - odd_gap.re};
  out2 = Minus(even_sum, odd_sum);
  out3 = {even_gap.re - odd_gap.im, even_gap.im + odd_gap.re};
}

// 3 and 4 are coprime, so index shuffles stand in for twiddle factors (Good and Thomas).
// Overwrites `in`. The inverse, unscaled, is the same transform with its outputs reversed.
template <bool kInverse>
HWY_INLINE void Dft12(Complex (&in)[kTile], Complex (&out)[kTile]) {
  const auto at = [](int k) { return kInverse ? (kTile - k) % kTile : k; };
  Dft3(in[0], in[4], in[8]);
  Dft3(in[3], in[7], in[11]);
  Dft3(in[6], in[10], in[2]);
  Dft3(in[9], in[1], in[5]);
  Dft4(in[0], in[3], in[6], in[9], out[at(0)], out[at(9)], out[at(6)], out[at(3)]);
  Dft4(in[4], in[7], in[10], in[1], out[at(4)], out[at(1)], out[at(10)], out[at(7)]);
  Dft4(in[8], in[11], in[2], in[5], out[at(8)], out[at(5)], out[at(2)], out[at(11)]);
}

// Frequency k of two real sequences a and b, from frequencies k and -k of a + ib.
HWY_INLINE void Separate(Complex z, Complex mirror, Complex& a, Complex& b) {
  const Vector half = Splat(0.5f);
  const Complex h = {half * mirror.re, half * mirror.im};
  a = {hn::MulAdd(half, z.re, h.re), hn::MulSub(half, z.im, h.im)};
  b = {hn::MulAdd(half, z.im, h.im), hn::NegMulAdd(half, z.re, h.re)};
}

HWY_INLINE void Combine(Complex a, Complex b, Complex& z, Complex& mirror) {
  z = {a.re - b.im, a.im + b.re};
  mirror = {a.re + b.im, b.re - a.im};
}

// The first rows and columns of a tile; the rest is zero. A pixel is one vector.
struct Patch {
  float* pixels;
  size_t row_stride;
  int rows, columns;

  HWY_INLINE float* at(int y, int x) const { return pixels + y * row_stride + x * kLanes; }
  HWY_INLINE Vector Get(int y, int x) const {
    return y < rows && x < columns ? hn::Load(kFloats, at(y, x)) : Zeros();
  }
  HWY_INLINE void Add(int y, int x, Vector value) const {
    if (y < rows && x < columns) hn::Store(hn::Load(kFloats, at(y, x)) + value, kFloats, at(y, x));
  }
};

// The real columns 0 and 6 hold frequencies 0 to 13, in turns; columns 1 to 5 follow in full.
// Frequency 0 is the sum of the tile.
struct Spectrum {
  float* values;
  size_t frequency_stride, imaginary_offset;
  bool conjugate = false;  // Applies to Set.

  static constexpr int Index(int y, int x) { return 2 * (kHalf + 1) + (x - 1) * kTile + y; }

  HWY_INLINE Complex Get(int frequency) const {
    const float* re = values + frequency * frequency_stride;
    return {hn::Load(kFloats, re), hn::Load(kFloats, re + imaginary_offset)};
  }
  HWY_INLINE void Set(int frequency, Complex value) const {
    float* re = values + frequency * frequency_stride;
    hn::Store(value.re, kFloats, re);
    hn::Store(hn::Xor(value.im, Splat(conjugate ? -0.0f : 0.0f)), kFloats, re + imaginary_offset);
  }
};

// Two real rows go through one complex transform, and so do the two real columns that result.
HWY_NOINLINE static void Transform(const Patch patch, const Spectrum spectrum) {
  Complex columns[kHalf][kTile];
  for (int y = 0; y < kTile; y += 2) {
    if (y >= patch.rows) {
      for (auto& column : columns) column[y] = column[y + 1] = {Zeros(), Zeros()};
      continue;
    }
    Complex pair[kTile], z[kTile];
    CAFFE_UNROLLED for (int x = 0; x < kTile; ++x) pair[x] = {patch.Get(y, x), patch.Get(y + 1, x)};
    Dft12<false>(pair, z);
    columns[0][y] = {z[0].re, z[kHalf].re};
    columns[0][y + 1] = {z[0].im, z[kHalf].im};
    CAFFE_UNROLLED for (int x = 1; x < kHalf; ++x) {
      Separate(z[x], z[kTile - x], columns[x][y], columns[x][y + 1]);
    }
  }
  for (int x = 0; x < kHalf; ++x) {
    Complex column[kTile], z[kTile];
    CAFFE_UNROLLED for (int y = 0; y < kTile; ++y) column[y] = columns[x][y];
    Dft12<false>(column, z);
    if (x > 0) {
      CAFFE_UNROLLED for (int y = 0; y < kTile; ++y) spectrum.Set(Spectrum::Index(y, x), z[y]);
      continue;
    }
    CAFFE_UNROLLED for (int y = 0; y <= kHalf; ++y) {
      Complex first, middle;
      Separate(z[y], z[(kTile - y) % kTile], first, middle);
      spectrum.Set(2 * y, first);
      spectrum.Set(2 * y + 1, middle);
    }
  }
}

// Adds 144 times the inverse transform to the patch.
HWY_NOINLINE static void AddInverse(const Spectrum spectrum, const Patch patch) {
  Complex columns[kHalf][kTile];
  for (int x = 0; x < kHalf; ++x) {
    Complex z[kTile], column[kTile];
    if (x > 0) {
      CAFFE_UNROLLED for (int y = 0; y < kTile; ++y) z[y] = spectrum.Get(Spectrum::Index(y, x));
    } else {
      CAFFE_UNROLLED for (int y = 0; y <= kHalf; ++y) {
        Combine(spectrum.Get(2 * y), spectrum.Get(2 * y + 1), z[y], z[(kTile - y) % kTile]);
      }
    }
    Dft12<true>(z, column);
    CAFFE_UNROLLED for (int y = 0; y < kTile; ++y) columns[x][y] = column[y];
  }
  for (int y = 0; y < patch.rows; y += 2) {
    Complex z[kTile], pair[kTile];
    z[0] = {columns[0][y].re, columns[0][y + 1].re};
    z[kHalf] = {columns[0][y].im, columns[0][y + 1].im};
    CAFFE_UNROLLED for (int x = 1; x < kHalf; ++x) {
      Combine(columns[x][y], columns[x][y + 1], z[x], z[kTile - x]);
    }
    Dft12<true>(z, pair);
    CAFFE_UNROLLED for (int x = 0; x < kTile; ++x) {
      patch.Add(y, x, pair[x].re);
      patch.Add(y + 1, x, pair[x].im);
    }
  }
}

}  // namespace caffe::kernels::HWY_NAMESPACE::fourier
HWY_AFTER_NAMESPACE();

#endif
