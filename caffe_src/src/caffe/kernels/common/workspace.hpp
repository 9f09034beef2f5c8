#ifndef CAFFE_KERNELS_COMMON_WORKSPACE_HPP_
#define CAFFE_KERNELS_COMMON_WORKSPACE_HPP_

#include <array>
#include <cstddef>
#include <tuple>

#include "caffe/kernels/common/portable.hpp"

namespace caffe::kernels {

constexpr size_t kCacheLineFloats = 16;
// Below this, one pass over an array is over before a second thread could help.
constexpr size_t kParallelFloats = 32 << 10;

// Uninitialised memory, valid until this thread's next call. All layers share it, so it stays in
// the cache and does not grow with a net's depth. Call it outside parallel regions: it may throw.
float* Workspace(size_t floats);

// A part of the workspace: one array, or several, such as one for each thread. Each starts on a
// cache line.
template <class T = float>
class Arrays {
 public:
  explicit Arrays(size_t length, size_t count = 1)
      : stride_(RoundUp(CeilDiv(length * sizeof(T), sizeof(float)), kCacheLineFloats)),
        count_(count) {}

  T* get(size_t array = 0) const { return reinterpret_cast<T*>(first_ + array * stride_); }
  size_t floats() const { return stride_ * count_; }
  // Returns the end.
  float* PlaceAt(float* first) { return (first_ = first) + floats(); }

 private:
  size_t stride_, count_;
  float* first_ = nullptr;
};

// Cuts the workspace into the given parts.
template <class... T>
void PlaceInWorkspace(Arrays<T>&... parts) {
  float* next = Workspace((parts.floats() + ...));
  ((next = parts.PlaceAt(next)), ...);
}

// The same for single arrays of floats, given their lengths.
template <class... Sizes>
std::array<float*, sizeof...(Sizes)> WorkspaceParts(Sizes... floats) {
  return std::apply(
      [](auto... parts) {
        PlaceInWorkspace(parts...);
        return std::array{parts.get()...};
      },
      std::make_tuple(Arrays<>(floats)...));
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_COMMON_WORKSPACE_HPP_
