// cuDNN's backend interface, in which everything is a descriptor with typed attributes.
#ifndef CAFFE_GPU_CUDNN_DESCRIPTOR_HPP_
#define CAFFE_GPU_CUDNN_DESCRIPTOR_HPP_

#include <cudnn.h>

#include <memory>
#include <vector>

#include "caffe/common.hpp"

namespace caffe::cudnn {

class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made;
    CUDNN_CHECK(cudnnBackendCreateDescriptor(type, &made));
    self_.reset(made, cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t get() const { return self_.get(); }

  template <class Values>
  Descriptor& SetAll(Name name, Type type, const Values& values) {
    CUDNN_CHECK(cudnnBackendSetAttribute(get(), name, type, values.size(), values.data()));
    return *this;
  }
  template <class Value>
  Descriptor& Set(Name name, Type type, Value value) {
    return SetAll(name, type, std::array{value});
  }
  Descriptor& Set(Name name, const Descriptor& part) {
    parts_.push_back(part);
    return Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
  }

  // False if cuDNN does not support what was set.
  bool TryFinalize() { return cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS; }
  Descriptor& Finalize() {
    CUDNN_CHECK(cudnnBackendFinalize(get()));
    return *this;
  }

  // Returns the first of `values`, as many as cuDNN has filled.
  template <class Value>
  std::vector<Value> Get(Name name, Type type, std::vector<Value> values) const {
    int64_t count = 0;
    CUDNN_CHECK(cudnnBackendGetAttribute(get(), name, type, values.size(), &count, values.data()));
    values.resize(std::min<size_t>(count, values.size()));
    return values;
  }
  std::vector<Descriptor> GetParts(Name name, cudnnBackendDescriptorType_t type, int most) const {
    std::vector<Descriptor> parts;
    std::vector<cudnnBackendDescriptor_t> raw;
    for (int i = 0; i < most; ++i) raw.push_back(parts.emplace_back(type).get());
    parts.erase(parts.begin() + Get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, raw).size(), parts.end());
    for (Descriptor& part : parts) part.parts_.push_back(*this);
    return parts;
  }

 private:
  std::vector<Descriptor> parts_;  // cuDNN may point into these.
  std::shared_ptr<void> self_;
};

}  // namespace caffe::cudnn

#endif  // CAFFE_GPU_CUDNN_DESCRIPTOR_HPP_
