// The transforms of Winograd's F(4x4, 3x3), one independent tile in each lane. The points are 0,
// +-a, +-b and infinity, with a^2 = 1/2 and b^2 = 2: their error is a fifth of that with 1 and 2.

#if defined(CAFFE_KERNELS_CONVOLUTION_CPU_WINOGRAD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_CONVOLUTION_CPU_WINOGRAD_INL_H_
#undef CAFFE_KERNELS_CONVOLUTION_CPU_WINOGRAD_INL_H_
#else
#define CAFFE_KERNELS_CONVOLUTION_CPU_WINOGRAD_INL_H_
#endif

#include "caffe/kernels/common/cpu/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE::winograd {

using namespace floats;

constexpr float kA = 0.70710678118654752f, kB = 2 * kA;
// One over the product of a point's distances to the other points.
constexpr float kShareA = -2.0f / 3, kShareB = 1.0f / 6;

HWY_INLINE Vector Plus(Vector x, float factor, Vector y) { return hn::MulAdd(Splat(factor), y, x); }

// even + point * odd, and the same for the opposite point.
HWY_INLINE void AtBoth(Vector even, float point, Vector odd, Vector* out) {
  out[0] = hn::MulAdd(Splat(point), odd, even);
  out[1] = hn::NegMulAdd(Splat(point), odd, even);
}

struct InputRule {
  static constexpr int kIn = 6, kOut = 6;
  static HWY_INLINE void Apply(const Vector* d, Vector* out) {
    out[0] = Plus(d[0] + d[4], -2.5f, d[2]);
    AtBoth(Plus(d[4], -2, d[2]), kA, Plus(d[3], -2, d[1]), out + 1);
    AtBoth(Plus(d[4], -0.5f, d[2]), kB, Plus(d[3], -0.5f, d[1]), out + 3);
    out[5] = Plus(d[1] + d[5], -2.5f, d[3]);
  }
};

struct KernelRule {
  static constexpr int kIn = 3, kOut = 6;
  static HWY_INLINE void Apply(const Vector* g, Vector* out) {
    out[0] = g[0];
    AtBoth(Splat(kShareA) * Plus(g[0], 0.5f, g[2]), kShareA * kA, g[1], out + 1);
    AtBoth(Splat(kShareB) * Plus(g[0], 2, g[2]), kShareB * kB, g[1], out + 3);
    out[5] = g[2];
  }
};

struct OutputRule {
  static constexpr int kIn = 6, kOut = 4;
  static HWY_INLINE void Apply(const Vector* m, Vector* out) {
    const Vector sum_a = m[1] + m[2], gap_a = Splat(kA) * (m[1] - m[2]);
    const Vector sum_b = m[3] + m[4], gap_b = m[3] - m[4];
    out[0] = m[0] + sum_a + sum_b;
    out[1] = Plus(gap_a, kB, gap_b);
    out[2] = Plus(Splat(0.5f) * sum_a, 2, sum_b);
    out[3] = Plus(Plus(m[5], 0.5f, gap_a), 2 * kB, gap_b);
  }
};

// The transpose of OutputRule.
struct OutputDiffRule {
  static constexpr int kIn = 4, kOut = 6;
  static HWY_INLINE void Apply(const Vector* y, Vector* out) {
    out[0] = y[0];
    AtBoth(Plus(y[0], 0.5f, y[2]), kA, Plus(y[1], 0.5f, y[3]), out + 1);
    AtBoth(Plus(y[0], 2, y[2]), kB, Plus(y[1], 2, y[3]), out + 3);
    out[5] = y[3];
  }
};

// The transpose of KernelRule.
struct KernelDiffRule {
  static constexpr int kIn = 6, kOut = 3;
  static HWY_INLINE void Apply(const Vector* m, Vector* out) {
    const Vector sum_a = Splat(kShareA) * (m[1] + m[2]), sum_b = Splat(kShareB) * (m[3] + m[4]);
    out[0] = m[0] + sum_a + sum_b;
    out[1] = Plus(Splat(kShareA * kA) * (m[1] - m[2]), kShareB * kB, m[3] - m[4]);
    out[2] = Plus(Plus(m[5], 0.5f, sum_a), 2, sum_b);
  }
};

// A square of vectors in memory.
struct Square {
  float* first;
  ptrdiff_t row_stride, column_stride;
};

struct Unchanged {
  HWY_INLINE Vector operator()(Vector value) const { return value; }
};

// Applies the rule along the rows and then along the columns.
template <class Rule, class Finish = Unchanged>
HWY_INLINE void Transform(const Square from, const Square to, const Finish& finish = {}) {
  Vector halfway[Rule::kIn][Rule::kOut];
  const float* source = from.first;
  CAFFE_UNROLLED for (int y = 0; y < Rule::kIn; ++y, source += from.row_stride) {
    Vector row[Rule::kIn];
    CAFFE_UNROLLED for (int x = 0; x < Rule::kIn; ++x) row[x] =
        Load(source + x * from.column_stride);
    Rule::Apply(row, halfway[y]);
  }
  float* target = to.first;
  CAFFE_UNROLLED for (int x = 0; x < Rule::kOut; ++x, target += to.column_stride) {
    Vector column[Rule::kIn], result[Rule::kOut];
    CAFFE_UNROLLED for (int y = 0; y < Rule::kIn; ++y) column[y] = halfway[y][x];
    Rule::Apply(column, result);
    CAFFE_UNROLLED for (int y = 0; y < Rule::kOut; ++y) {
      Store(finish(result[y]), target + y * to.row_stride);
    }
  }
}

}  // namespace caffe::kernels::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
