#include "caffe/kernels/common/gpu/launch.cuh"
#include "caffe/kernels/per_node_drop/local_noise.hpp"

namespace caffe::kernels {

template <class Step>
void ForEachElementGpu(int64_t count, Step step) {
  Launch(EachIndex<Step>{count, step});
}

template void ForEachElementGpu(int64_t, SetProduct<float>);
template void ForEachElementGpu(int64_t, SetProduct<double>);
template void ForEachElementGpu(int64_t, AddProduct<float>);
template void ForEachElementGpu(int64_t, AddProduct<double>);
template void ForEachElementGpu(int64_t, AddLocalNoise<float>);
template void ForEachElementGpu(int64_t, AddLocalNoise<double>);

}  // namespace caffe::kernels
