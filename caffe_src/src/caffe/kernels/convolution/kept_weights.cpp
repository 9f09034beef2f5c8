#include "caffe/kernels/convolution/kept_weights.hpp"

#include <new>

#include "caffe/kernels/common/aligned_memory.hpp"

namespace caffe::kernels {

void KeptWeights::Expect(uint64_t version) {
  if (std::exchange(version_, version) != version) forms_.clear();
}

KeptWeights::Form KeptWeights::Find(const void* algorithm, uint64_t layout, size_t floats) {
  constexpr size_t kMostForms = 3;  // One pass may need that many; changing shapes need ever more.
  auto found = forms_.find({algorithm, layout});
  const bool is_new = found == forms_.end();
  if (is_new) {
    if (forms_.size() == kMostForms) forms_.clear();
    Memory memory(AllocateAligned(floats * sizeof(float)), std::free);
    if (!memory) throw std::bad_alloc();
    found = forms_.emplace(std::pair(algorithm, layout), std::move(memory)).first;
  }
  return {static_cast<float*>(found->second.get()), is_new};
}

}  // namespace caffe::kernels
