#include "caffe/kernels/common/gpu/launch.cuh"
#include "caffe/kernels/per_node_drop/bias.hpp"

namespace caffe::kernels {
namespace {

template <class T>
struct AddColumnSum {
  DenseShape shape;
  const T* dy;
  T* dbias;

  CAFFE_HOST_DEVICE void operator()(int64_t unit) const {
    constexpr int kRowsInFlight = 16;
    T sum = dbias[unit];
    for (int64_t row = 0; row < shape.rows(); row += kRowsInFlight) {
      T values[kRowsInFlight];
      const auto left = static_cast<int>(shape.rows() - row);
      LoadColumn(dy, row * shape.units + unit, shape.units, left, values);
      CAFFE_DEVICE_UNROLL
      for (int i = 0; i < kRowsInFlight; ++i) sum += values[i];
    }
    dbias[unit] = sum;
  }
};

}  // namespace

template <class T>
void AddBiasGradientGpu(DenseShape shape, const T* dy, T* dbias) {
  Launch(EachIndex<AddColumnSum<T>>{shape.units, {shape, dy, dbias}});
}

template void AddBiasGradientGpu(DenseShape, const float*, float*);
template void AddBiasGradientGpu(DenseShape, const double*, double*);

}  // namespace caffe::kernels
