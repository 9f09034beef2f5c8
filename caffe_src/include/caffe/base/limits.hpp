#ifndef CAFFE_BASE_LIMITS_HPP_
#define CAFFE_BASE_LIMITS_HPP_

#include <climits>
#include <cstddef>
#include <string>

#include "caffe/blob.hpp"

namespace caffe {

// Refuses a shape that a blob cannot take, before the blob has changed.
template <typename Sizes>
void CheckShape(const Sizes& shape) {
  if (shape.size() > kMaxBlobAxes) {
    LOG(FATAL) << "a blob of " << shape.size() << " axes is past the limit of " << kMaxBlobAxes;
  }
  bool negative = false;
  double count = 1;  // Without the empty axes: partial products must fit too.
  for (auto size : shape) {
    negative |= size < 0;
    if (size > 0) count *= size;
  }
  if (!negative && count <= INT_MAX) return;
  std::string text;
  for (auto size : shape) text += (text.empty() ? "" : " x ") + std::to_string(size);
  if (negative) LOG(FATAL) << "the shape " << text << " has a negative size";
  LOG(FATAL) << "the shape " << text << " is past the limit of " << INT_MAX << " values in a blob";
}

// The machine's memory or a container's share of it, with swap. `root` is where /proc and /sys are.
size_t MemoryLimit(const std::string& root = "/");

// Blobs are allocated on first use, so an oversized net would otherwise be killed mid-pass.
void CheckFitsInMemory(size_t bytes);

}  // namespace caffe

#endif  // CAFFE_BASE_LIMITS_HPP_
