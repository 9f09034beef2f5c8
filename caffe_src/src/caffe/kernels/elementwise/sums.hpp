// Sums and copies of whole blobs, for Eltwise, Split, Concat and Slice.
#ifndef CAFFE_KERNELS_ELEMENTWISE_SUMS_HPP_
#define CAFFE_KERNELS_ELEMENTWISE_SUMS_HPP_

#include <cstddef>
#include <vector>

namespace caffe::kernels {

template <typename Pointer>
struct Term {
  Pointer values;
  float factor;
};

// y = ReLU(the sum of the terms). A slope of 1 is no ReLU.
void WeightedSum(size_t count, const std::vector<Term<const float*>>& terms, float slope, float* y);

// Takes dy back through the ReLU, in place, and gives each term its share.
void WeightedSumBackward(size_t count, const float* y, float slope, float* dy,
                         const std::vector<Term<float*>>& diffs);

// The same on the GPU, for at most this many terms.
constexpr size_t kMostTermsGpu = 4;
void WeightedSumGpu(size_t count, const std::vector<Term<const float*>>& terms, float slope,
                    float* y);
void WeightedSumBackwardGpu(size_t count, const float* y, float slope, float* dy,
                            const std::vector<Term<float*>>& diffs);

// `rows` runs of `length` floats.
void CopyRows(size_t rows, size_t length, const float* from, size_t from_stride, float* to,
              size_t to_stride);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_ELEMENTWISE_SUMS_HPP_
