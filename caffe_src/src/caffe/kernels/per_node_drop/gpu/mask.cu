#include "caffe/kernels/common/gpu/launch.cuh"
#include "caffe/kernels/per_node_drop/gpu/mask_thread.hpp"

namespace caffe::kernels {
namespace {

// A thread serves one input of one group of units.
template <class Units, class T>
struct ApplyToColumn {
  PerNodeMask mask;
  MaskShape shape;
  const T* in;
  Write write;
  T* out;

  CAFFE_HOST_DEVICE void operator()(int64_t index) const {
    const int groups = CeilDiv(shape.units, kThreadUnits);
    const int column = index % shape.inputs, line = index / shape.inputs;
    const int group = line % groups, sample = line / groups;
    const int units = shape.units - group * kThreadUnits;
    const int64_t first_row = int64_t{sample} * shape.units + group * kThreadUnits;
    const int64_t first = first_row * shape.inputs + column;
    const Units draw = Units::Draw(mask, SiteOf(column, group, sample));
    const T scale = static_cast<T>(Units::Scale(mask));
    constexpr int kBatch = 8;  // the loads in flight
    CAFFE_DEVICE_UNROLL
    for (int done = 0; done < kThreadUnits; done += kBatch) {
      const int64_t start = first + int64_t{done} * shape.inputs;
      T values[kBatch], results[kBatch];
      LoadColumn(in, start, shape.inputs, in ? units - done : 0, values);
      LoadColumn(out, start, shape.inputs, write == Write::kAdd ? units - done : 0, results);
      CAFFE_DEVICE_UNROLL
      for (int i = 0; i < kBatch; ++i)
        draw.AddProduct(done + i, scale, in ? values[i] : T{1}, results[i]);
      StoreColumn(results, out, start, shape.inputs, units - done);
    }
  }
};

}  // namespace

template <class T>
void ApplyMaskGpu(const PerNodeMask& mask, MaskShape shape, const T* in, Write write, T* out) {
  const int64_t count = int64_t{shape.samples} * CeilDiv(shape.units, kThreadUnits) * shape.inputs;
  if (mask.stir == Stir::kDrop) {
    Launch(EachIndex<ApplyToColumn<DropUnits, T>>{count, {mask, shape, in, write, out}});
  } else {
    Launch(EachIndex<ApplyToColumn<GaussianUnits, T>>{count, {mask, shape, in, write, out}});
  }
}

template void ApplyMaskGpu(const PerNodeMask&, MaskShape, const float*, Write, float*);
template void ApplyMaskGpu(const PerNodeMask&, MaskShape, const double*, Write, double*);

}  // namespace caffe::kernels
