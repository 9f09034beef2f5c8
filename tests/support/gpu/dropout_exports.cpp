// The dropout CUDA kernels behind a C interface, for kernels.py. `nvcc -x cu` builds it for a
// device; a C++ compiler with simulated_grid/ first on its include path builds it for the host.
#include "caffe/kernels/dropout/gpu/dropout.cu"
#include "caffe/kernels/per_node_drop/gpu/backward.cu"
#include "caffe/kernels/per_node_drop/gpu/forward.cu"
#include "caffe/kernels/per_node_drop/gpu/local_noise.cu"
#include "caffe/kernels/per_node_drop/gpu/mask.cu"

using namespace caffe::kernels;

struct Problem {
  uint64_t key;
  double rate;
  int is_gaussian, is_double;
  DenseShape shape;
  KeptBits kept;

  PerNodeMask mask() const { return {key, rate, is_gaussian ? Stir::kGaussian : Stir::kDrop}; }

  // Calls `call` with a function that gives pointers their type.
  template <class Call>
  void Typed(Call call) const {
    if (is_double) return call([](void* values) { return static_cast<double*>(values); });
    call([](void* values) { return static_cast<float*>(values); });
  }

  template <class T>
  MaskedDense<T> Dense(T* x, T* weights) const {
    return {mask(), shape, kept, x, weights};
  }
};

template <class T>
void AddNoise(int64_t count, T* variance, T* factor, T* y) {
  ForEachElementGpu(count, AddLocalNoise<T>{variance, factor, y});
}

extern "C" {

void dropout(const Problem* p, int64_t count, void* in, void* out) {
  p->Typed([&](auto as) { DropoutGpu(p->mask(), count, as(in), as(out)); });
}

void apply_mask(const Problem* p, int64_t adds, void* in, void* out) {
  const MaskShape shape = {p->shape.samples, p->shape.units, p->shape.inputs};
  const Write write = adds ? Write::kAdd : Write::kAssign;
  p->Typed([&](auto as) { ApplyMaskGpu(p->mask(), shape, as(in), write, as(out)); });
}

void forward(const Problem* p, void* x, void* weights, void* bias, void* y) {
  p->Typed([&](auto as) { MaskedDenseForwardGpu(p->Dense(as(x), as(weights)), as(bias), as(y)); });
}

void backward(const Problem* p, void* x, void* weights, void* dy, void* dx, void* dweights) {
  p->Typed([&](auto as) {
    MaskedDenseBackwardGpu(p->Dense(as(x), as(weights)), as(dy), as(dx), as(dweights));
  });
}

void add_local_noise(const Problem* p, int64_t count, void* variance, void* factor, void* y) {
  p->Typed([&](auto as) { AddNoise(count, as(variance), as(factor), as(y)); });
}

}  // extern "C"
