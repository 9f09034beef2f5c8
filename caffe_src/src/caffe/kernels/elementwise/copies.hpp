#ifndef CAFFE_KERNELS_ELEMENTWISE_COPIES_HPP_
#define CAFFE_KERNELS_ELEMENTWISE_COPIES_HPP_

#include <vector>

namespace caffe::kernels {

template <typename T>
struct Copy {
  int count;
  const T* from;  // Null stands for zeros.
  T* to;
};

// Many arrays in one launch. Page-locked host memory counts as the GPU's.
template <typename T>
void CopyGpu(const std::vector<Copy<T>>& copies);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_ELEMENTWISE_COPIES_HPP_
