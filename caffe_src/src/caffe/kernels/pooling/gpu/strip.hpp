// Small windows in a GPU thread's registers. A thread takes a strip of them, one above another: a
// warp's loads are contiguous, overlapping rows load once, and all loads are in flight together.
#ifndef CAFFE_KERNELS_POOLING_GPU_STRIP_HPP_
#define CAFFE_KERNELS_POOLING_GPU_STRIP_HPP_

#include <cstdint>

#include "caffe/kernels/common/gpu/block_kernel.hpp"
#include "caffe/kernels/common/gpu/divisor.hpp"
#include "caffe/kernels/pooling/gpu/any_window.hpp"

namespace caffe::kernels::pooling_gpu {

struct Coordinates {
  int plane, row, col;
};

// Row-major coordinates in planes of rows x cols.
struct Lattice {
  Divisor rows, cols;

  Lattice(int row_count, int col_count) : rows(row_count), cols(col_count) {}
  CAFFE_HOST_DEVICE Coordinates At(int index) const {
    const int line = cols.Quotient(index), plane = rows.Quotient(line);
    return {plane, line - plane * rows.value, index - line * cols.value};
  }
};

// kSide x kSide windows at kStride; or, if that is 0, any windows up to that size at any stride.
template <int kSideOf, int kStrideOf>
struct Square {
  static constexpr int kSide = kSideOf, kStride = kStrideOf, kCells = kSide * kSide;
  static constexpr int kStripWindows = kStride > 0 ? 4 : 1;
  static constexpr int kStripRows = (kStripWindows - 1) * kStride + kSide;

  static bool Fits(const PoolAxis& axis) {
    constexpr int kLongestStride = 8;  // Bounds the cells that one block of TileBackward writes.
    return kStride > 0 ? axis.kernel == kSide && axis.stride == kStride
                       : axis.kernel <= kSide && axis.stride <= kLongestStride;
  }

  // Tells the compiler what it may take as constant.
  static CAFFE_HOST_DEVICE PoolAxis Known(PoolAxis axis) {
    if (kStride > 0) axis.kernel = kSide, axis.stride = kStride;
    return axis;
  }
};

template <class Shape, typename T>
class Strip {
 public:
  // The windows from `first` down. They may lie partly or wholly outside the output.
  CAFFE_HOST_DEVICE Strip(const PoolGeometry& g, Coordinates first)
      : g_{g.planes, Shape::Known(g.rows), Shape::Known(g.cols)}, first_(first) {}

  // Loads need no branch: an absent cell reads the nearest real one, then adds -infinity.
  CAFFE_HOST_DEVICE void Load(const T* input) {
    const int top = g_.rows.Start(first_.row), left = g_.cols.Start(first_.col);
    Unroll<Shape::kStripRows>([&](int r) {
      const int line = first_.plane * g_.rows.size + Clamped(top + r, 0, g_.rows.size - 1);
      Unroll<Shape::kSide>([&](int c) {
        const uint32_t col = Clamped(left + c, 0, g_.cols.size - 1);  // Unsigned needs no widening.
        const T x = input[line * g_.cols.size + col];
        Watch(x);
        cells_[r][c] = x + Absence(g_.rows, top, r) + Absence(g_.cols, left, c);
      });
    });
  }

  // Registers give wrong results for empty windows and for numbers that are not finite.
  CAFFE_HOST_DEVICE void Watch(T value) { nan_unless_finite_ += value * 0; }
  CAFFE_HOST_DEVICE bool NeedsCare() const { return IsNaN(nan_unless_finite_); }

  CAFFE_HOST_DEVICE bool Has(int i) const {
    return Within(first_.row + i, g_.rows.pooled) && Within(first_.col, g_.cols.pooled);
  }
  CAFFE_HOST_DEVICE int Row(int i) const { return first_.row + i; }
  CAFFE_HOST_DEVICE int OutputIndex(int i) const {
    return (first_.plane * g_.rows.pooled + Row(i)) * g_.cols.pooled + first_.col;
  }
  CAFFE_HOST_DEVICE WindowPlace Place(int i) const {
    return PlaceWindow(g_, first_.plane, Row(i), first_.col);
  }
  // The index within the plane of a real cell of window i.
  CAFFE_HOST_DEVICE int CellIndex(int i, int row, int col) const {
    const uint32_t plane_row = g_.rows.Start(Row(i)) + row;  // Unsigned: absent cells may wrap.
    return static_cast<int>(plane_row * g_.cols.size + g_.cols.Start(first_.col) + col);
  }
  // The position in registers of window i's first real cell.
  CAFFE_HOST_DEVICE int FirstRealPosition(int i) const {
    return Greatest(-g_.rows.Start(Row(i)), 0) * Shape::kSide +
           Greatest(-g_.cols.Start(first_.col), 0);
  }

  CAFFE_HOST_DEVICE auto Window(int i) {
    RegisterWindow<One<T>, Shape::kSide, Shape::kSide, true> window;
    Unroll<Shape::kCells>([&](int cell) {
      window.x[cell] = cells_[i * Shape::kStride + cell / Shape::kSide][cell % Shape::kSide];
    });
    window.real_cells = g_.rows.Cells(Row(i)).size() * g_.cols.Cells(first_.col).size();
    if (window.real_cells == 0) Watch(kNaN<T>);
    return window;
  }

 private:
  static CAFFE_HOST_DEVICE bool Within(int index, int size) {
    return static_cast<uint32_t>(index) < static_cast<uint32_t>(size);
  }
  static CAFFE_HOST_DEVICE T Absence(const PoolAxis& axis, int start, int offset) {
    const bool real =
        Within(start + offset, axis.size) && (Shape::kStride > 0 || offset < axis.kernel);
    return real ? T{-0.0} : -kInfinity<T>;
  }

  PoolGeometry g_;
  Coordinates first_;
  T cells_[Shape::kStripRows][Shape::kSide] = {};
  T nan_unless_finite_ = 0;
};

}  // namespace caffe::kernels::pooling_gpu

#endif  // CAFFE_KERNELS_POOLING_GPU_STRIP_HPP_
