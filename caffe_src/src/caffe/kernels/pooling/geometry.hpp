// Which cells belong to which pooling window.
#ifndef CAFFE_KERNELS_POOLING_GEOMETRY_HPP_
#define CAFFE_KERNELS_POOLING_GEOMETRY_HPP_

#include <cstdint>

#include "caffe/kernels/common/portable.hpp"

namespace caffe::kernels {

// The indices from `begin` up to but not including `end`, where begin <= end.
struct Interval {
  int begin, end;

  CAFFE_HOST_DEVICE int size() const { return end - begin; }
};

CAFFE_HOST_DEVICE int Least(int a, int b) { return a < b ? a : b; }
CAFFE_HOST_DEVICE int Greatest(int a, int b) { return a > b ? a : b; }
CAFFE_HOST_DEVICE int Clamped(int x, int low, int high) { return Least(Greatest(x, low), high); }

// Pooling along the rows or along the columns: `size` cells give `pooled` windows.
struct PoolAxis {
  int size, kernel, stride, pad, pooled;

  // Negative where the window begins in the padding.
  CAFFE_HOST_DEVICE int Start(int window) const { return window * stride - pad; }

  // The real cells of a window; none if it lies past the end.
  CAFFE_HOST_DEVICE Interval Cells(int window) const {
    const int start = Start(window);
    return {Clamped(start, 0, size), Clamped(start + kernel, 0, size)};
  }

  // AVE divides by this length, which counts padding but not the overhang beyond it.
  CAFFE_HOST_DEVICE int PaddedLength(int window) const {
    return Least(kernel, size + pad - Start(window));
  }

  // The windows that hold a cell.
  CAFFE_HOST_DEVICE Interval Windows(int cell) const {
    const int end = Least((cell + pad) / stride + 1, pooled);
    const int begin = cell + pad < kernel ? 0 : (cell + pad - kernel) / stride + 1;
    return {Least(begin, end), end};
  }

  // How many of the windows before a window reach into it.
  CAFFE_HOST_DEVICE int Overlaps() const { return (kernel - 1) / stride; }
  CAFFE_HOST_DEVICE int MostCells() const { return Least(kernel, size); }
};

// Row-major planes, one after another. Like a blob, input and output each hold under 2^31 values.
struct PoolGeometry {
  int planes;
  PoolAxis rows, cols;

  CAFFE_HOST_DEVICE int PlaneCells() const { return rows.size * cols.size; }
  CAFFE_HOST_DEVICE int PlaneWindows() const { return rows.pooled * cols.pooled; }
  CAFFE_HOST_DEVICE int Cells() const { return planes * PlaneCells(); }
  CAFFE_HOST_DEVICE int Windows() const { return planes * PlaneWindows(); }
  CAFFE_HOST_DEVICE int MostCells() const { return rows.MostCells() * cols.MostCells(); }
};

// One window: its place in the output and its real cells in the input.
struct WindowPlace {
  int index, row, col;
  int first_cell, rows, cols, pitch;

  CAFFE_HOST_DEVICE int size() const { return rows * cols; }
  // The input index of the cell with a given row-major position in the window.
  CAFFE_HOST_DEVICE int CellAt(int position) const {
    return first_cell + position / cols * pitch + position % cols;
  }
};

CAFFE_HOST_DEVICE WindowPlace PlaceWindow(const PoolGeometry& g, int plane, int row, int col) {
  const Interval rows = g.rows.Cells(row), cols = g.cols.Cells(col);
  const bool empty = rows.size() == 0 || cols.size() == 0;
  return {(plane * g.rows.pooled + row) * g.cols.pooled + col,
          row,
          col,
          empty ? 0 : (plane * g.rows.size + rows.begin) * g.cols.size + cols.begin,
          rows.size(),
          cols.size(),
          g.cols.size};
}

CAFFE_HOST_DEVICE WindowPlace PlaceWindow(const PoolGeometry& g, int index) {
  const int line = index / g.cols.pooled;
  return PlaceWindow(g, line / g.rows.pooled, line % g.rows.pooled, index % g.cols.pooled);
}

template <typename T>
CAFFE_HOST_DEVICE T AverageDivisor(const PoolGeometry& g, int row, int col) {
  return static_cast<T>(g.rows.PaddedLength(row)) * static_cast<T>(g.cols.PaddedLength(col));
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_POOLING_GEOMETRY_HPP_
