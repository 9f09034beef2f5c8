// Moves the channels of a batch of images between the first axis and the last.
#ifndef CAFFE_KERNELS_POOLING_CPU_LAYOUTS_HPP_
#define CAFFE_KERNELS_POOLING_CPU_LAYOUTS_HPP_

namespace caffe::kernels {

// `count` row-major matrices, one after another.
struct Matrices {
  int count, rows, cols;
};

void TransposeEach(Matrices shape, const float* from, float* to);
void TransposeEach(Matrices shape, const double* from, double* to);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_POOLING_CPU_LAYOUTS_HPP_
