#include "caffe/layers/empty_input.hpp"

#include <algorithm>
#include <cstring>

#include "caffe/layer.hpp"

namespace caffe {
namespace {

void Clear(SyncedMemory& memory, size_t bytes) {
#ifndef CPU_ONLY
  if (Caffe::mode() == Caffe::GPU) return caffe_gpu_memset(bytes, 0, memory.mutable_gpu_data());
#endif
  caffe_memset(bytes, 0, memory.mutable_cpu_data());
}

}  // namespace

template <typename Dtype>
bool HasNothingToDo(const Layer<Dtype>& layer, const vector<Blob<Dtype>*>& bottom,
                    const vector<Blob<Dtype>*>& top) {
  if (bottom.empty() || top.empty() || bottom[0]->count() > 0) return false;
  // It may shape its tops only in forward.
  if (std::strcmp(layer.type(), "Python") == 0) return false;
  const bool is_loss = layer.AutoTopBlobs();
  return is_loss || std::all_of(top.begin(), top.end(), [](auto* blob) { return !blob->count(); });
}

template <typename Dtype>
void ClearData(Blob<Dtype>* blob) {
  if (blob->count() > 0) Clear(*blob->data(), blob->count() * sizeof(Dtype));
}

template <typename Dtype>
void ClearDiff(Blob<Dtype>* blob) {
  if (blob->count() > 0) Clear(*blob->diff(), blob->count() * sizeof(Dtype));
}

#define INSTANTIATE_EMPTY_INPUT(Dtype)                                           \
  template bool HasNothingToDo(const Layer<Dtype>&, const vector<Blob<Dtype>*>&, \
                               const vector<Blob<Dtype>*>&);                     \
  template void ClearData(Blob<Dtype>*);                                         \
  template void ClearDiff(Blob<Dtype>*)

INSTANTIATE_EMPTY_INPUT(float);
INSTANTIATE_EMPTY_INPUT(double);

}  // namespace caffe
