// Matrix products in register-sized blocks, straight from their operands: nothing is packed.

#if defined(CAFFE_KERNELS_GEMM_CPU_PRODUCTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_GEMM_CPU_PRODUCTS_INL_H_
#undef CAFFE_KERNELS_GEMM_CPU_PRODUCTS_INL_H_
#else
#define CAFFE_KERNELS_GEMM_CPU_PRODUCTS_INL_H_
#endif

#include <type_traits>

#include "caffe/kernels/common/cpu/floats-inl.h"
#include "caffe/kernels/common/workspace.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE::products {

using namespace floats;

constexpr int kBlockRows = 6;
constexpr int kRealBlockVectors = kRegisters / 8;
constexpr int kComplexBlockVectors = kRegisters / 16;

// C = ReLU(the row's scale * A B + (C or the row's bias)). Rows of B are padded to whole vectors.
struct RealProduct {
  int rows, columns, depth;
  const float* a;
  size_t a_stride;
  const float* b;
  size_t b_stride;
  float* c;
  size_t c_stride;
  bool accumulate;    // Then rows of C are padded too.
  const float* bias;  // May be null.
  const float* scale = nullptr;
  float slope = 1;

  template <int kRows, int kVectors>
  HWY_NOINLINE void Block(int row, int column) const {
    Vector sums[kRows][kVectors];
    CAFFE_UNROLLED for (int r = 0; r < kRows; ++r) {
      CAFFE_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = Zeros();
    }
    const float* left = a + row * a_stride;
    const float* right = b + column;
    for (int k = 0; k < depth; ++k, ++left, right += b_stride) {
      Vector values[kVectors];
      CAFFE_UNROLLED for (int v = 0; v < kVectors; ++v) values[v] = Load(right + v * kLanes);
      CAFFE_UNROLLED for (int r = 0; r < kRows; ++r) {
        const Vector factor = Splat(left[r * a_stride]);
        CAFFE_UNROLLED for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = hn::MulAdd(factor, values[v], sums[r][v]);
        }
      }
    }
    // Vector stores may alias anything, so the fields are read first.
    const RealProduct self = *this;
    const size_t last_count = columns - column - (kVectors - 1) * kLanes;
    CAFFE_UNROLLED for (int r = 0; r < kRows; ++r) {
      float* out = self.c + (row + r) * self.c_stride + column;
      const Vector offset = Splat(self.bias ? self.bias[row + r] : 0);
      const Vector factor = Splat(self.scale ? self.scale[row + r] : 1);
      CAFFE_UNROLLED for (int v = 0; v < kVectors; ++v, out += kLanes) {
        Vector value = hn::MulAdd(sums[r][v], factor, self.accumulate ? Load(out) : offset);
        if (self.slope != 1) value = Rectified(value, Splat(self.slope));
        StoreFirst(value, out, v + 1 < kVectors ? kLanes : last_count);
      }
    }
  }

  static constexpr int kMaxVectors = kRealBlockVectors;
};

// A matrix whose rows hold `width` real parts, then as many imaginary parts.
struct ComplexMatrix {
  float* values;
  size_t width;  // Whole vectors.
};

// C = A conj(B), or C += that.
struct ComplexProduct {
  int rows, columns, depth;
  ComplexMatrix a;
  bool transpose_a;
  ComplexMatrix b, c;
  bool accumulate;

  template <int kRows, int kVectors>
  HWY_NOINLINE void Block(int row, int column) const {
    Vector re[kRows][kVectors], im[kRows][kVectors];
    CAFFE_UNROLLED for (int r = 0; r < kRows; ++r) {
      CAFFE_UNROLLED for (int v = 0; v < kVectors; ++v) re[r][v] = im[r][v] = Zeros();
    }
    const size_t row_step = transpose_a ? 1 : 2 * a.width;
    const size_t depth_step = transpose_a ? 2 * a.width : 1;
    const float* left = a.values + row * row_step;
    const float* right = b.values + column;
    for (int k = 0; k < depth; ++k, left += depth_step, right += 2 * b.width) {
      Vector b_re[kVectors], b_im[kVectors];
      CAFFE_UNROLLED for (int v = 0; v < kVectors; ++v) {
        b_re[v] = Load(right + v * kLanes);
        b_im[v] = Load(right + b.width + v * kLanes);
      }
      CAFFE_UNROLLED for (int r = 0; r < kRows; ++r) {
        const Vector a_re = Splat(left[r * row_step]), a_im = Splat(left[r * row_step + a.width]);
        CAFFE_UNROLLED for (int v = 0; v < kVectors; ++v) {
          re[r][v] = hn::MulAdd(a_im, b_im[v], hn::MulAdd(a_re, b_re[v], re[r][v]));
          im[r][v] = hn::MulAdd(a_im, b_re[v], hn::NegMulAdd(a_re, b_im[v], im[r][v]));
        }
      }
    }
    const ComplexMatrix result = c;
    const bool add = accumulate;
    CAFFE_UNROLLED for (int r = 0; r < kRows; ++r) {
      float* out = result.values + (row + r) * 2 * result.width + column;
      CAFFE_UNROLLED for (int v = 0; v < kVectors; ++v, out += kLanes) {
        Store(add ? Load(out) + re[r][v] : re[r][v], out);
        Store(add ? Load(out + result.width) + im[r][v] : im[r][v], out + result.width);
      }
    }
  }

  static constexpr int kMaxVectors = kComplexBlockVectors;
};

// Finds the instance of Block for a size known only at run time.
template <int kRows, int kVectors, typename Product>
HWY_INLINE void RunBlock(const Product& product, int row, int column, int rows, int vectors) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return RunBlock<kRows - 1, kVectors>(product, row, column, rows, vectors);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) {
      return RunBlock<kRows, kVectors - 1>(product, row, column, rows, vectors);
    }
  }
  product.template Block<kRows, kVectors>(row, column);
}

// A matrix that is needed next. It is fetched a few rows at a time, behind the arithmetic.
struct Upcoming {
  const float* values = nullptr;
  size_t rows = 0, columns = 0, stride = 0;
};

template <typename Product>
HWY_NOINLINE void Multiply(const Product& product, Upcoming first = {}, Upcoming second = {}) {
  const size_t blocks =
      CeilDiv(product.columns, Product::kMaxVectors * kLanes) * CeilDiv(product.rows, kBlockRows);
  const size_t rows_per_block = CeilDiv(first.rows + second.rows, blocks);
  for (int column = 0; column < product.columns; column += Product::kMaxVectors * kLanes) {
    const int vectors = CeilDiv(product.columns - column, kLanes);
    for (int row = 0; row < product.rows; row += kBlockRows) {
      for (size_t i = 0; i < rows_per_block; ++i) {
        Upcoming& next = first.rows > 0 ? first : second;
        if (next.rows == 0) break;
        Prefetch(next.values, next.columns);
        next.values += next.stride, --next.rows;
      }
      RunBlock<kBlockRows, Product::kMaxVectors>(product, row, column, product.rows - row, vectors);
    }
  }
}

}  // namespace caffe::kernels::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#endif
