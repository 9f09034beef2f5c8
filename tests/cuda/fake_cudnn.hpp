#ifndef FAKE_CUDNN_HPP_
#define FAKE_CUDNN_HPP_

#include <cudnn.h>

#include <algorithm>
#include <map>
#include <vector>

struct FakeDescriptor {
  cudnnBackendDescriptorType_t type;
  std::map<cudnnBackendAttributeName_t, std::vector<int64_t>> attributes;
  int engine;

  const FakeDescriptor& Part(cudnnBackendAttributeName_t name) const {
    return *reinterpret_cast<const FakeDescriptor*>(attributes.at(name)[0]);
  }
};

// `arrays` are x, w and y.
void FakeConvolve(const FakeDescriptor& operation, float* const* arrays);

#endif  // FAKE_CUDNN_HPP_
