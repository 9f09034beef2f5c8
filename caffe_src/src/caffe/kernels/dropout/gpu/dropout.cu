#include "caffe/kernels/common/gpu/launch.cuh"
#include "caffe/kernels/dropout/dropout.hpp"

namespace caffe::kernels {
namespace {

// A thread draws one word and serves its 32 elements; a warp covers one block of elements.
template <class T>
struct DropColumn {
  DropMask mask;
  int64_t count;
  const T* in;
  T* out;

  CAFFE_HOST_DEVICE void operator()(int64_t index) const {
    const auto column = static_cast<uint32_t>(index % kDropoutColumns);
    const int64_t block = index / kDropoutColumns, first = block * kDropoutBlock + column;
    const int64_t left = count - first;
    if (left <= 0) return;
    const int rows =
        left < kDropoutBlock ? CeilDiv(static_cast<int>(left), kDropoutColumns) : kBitsPerWord;
    T values[kBitsPerWord];
    LoadColumn(in, first, kDropoutColumns, rows, values);
    const uint32_t keep = KeepBits(mask, {column, 0, static_cast<uint32_t>(block)});
    const T scale = static_cast<T>(mask.scale);
    CAFFE_DEVICE_UNROLL
    for (int bit = 0; bit < kBitsPerWord; ++bit) values[bit] *= keep & 1u << bit ? scale : T{0};
    StoreColumn(values, out, first, kDropoutColumns, rows);
  }
};

}  // namespace

template <class T>
void DropoutGpu(const DropMask& mask, int64_t count, const T* in, T* out) {
  const int64_t blocks = (count + kDropoutBlock - 1) / kDropoutBlock;
  Launch(EachIndex<DropColumn<T>>{blocks * kDropoutColumns, {mask, count, in, out}});
}

template void DropoutGpu(const DropMask&, int64_t, const float*, float*);
template void DropoutGpu(const DropMask&, int64_t, const double*, double*);

}  // namespace caffe::kernels
