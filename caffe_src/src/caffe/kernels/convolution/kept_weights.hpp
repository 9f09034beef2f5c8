#ifndef CAFFE_KERNELS_CONVOLUTION_KEPT_WEIGHTS_HPP_
#define CAFFE_KERNELS_CONVOLUTION_KEPT_WEIGHTS_HPP_

#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <utility>

namespace caffe::kernels {

// Weights in the forms that the algorithms want, for as long as they do not change.
class KeptWeights {
 public:
  struct Form {
    float* values;
    bool is_new;  // Then the caller must fill it.
  };

  // Forgets all forms unless the weights still have this version.
  void Expect(uint64_t version);
  // `layout` tells an algorithm's forms apart. The result is valid until the next call.
  Form Find(const void* algorithm, uint64_t layout, size_t floats);

 private:
  using Memory = std::unique_ptr<void, decltype(&std::free)>;

  uint64_t version_ = 0;
  std::map<std::pair<const void*, uint64_t>, Memory> forms_;
};

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_CONVOLUTION_KEPT_WEIGHTS_HPP_
