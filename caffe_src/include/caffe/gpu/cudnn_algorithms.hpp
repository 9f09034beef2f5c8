// Chooses convolution algorithms within a workspace limit, as cuDNN itself did before version 8.
#ifndef CAFFE_GPU_CUDNN_ALGORITHMS_HPP_
#define CAFFE_GPU_CUDNN_ALGORITHMS_HPP_

#include <cudnn.h>

#include <cstddef>

namespace caffe::cudnn {

// y = conv(x, w). A deconvolution is the same with its top as x.
struct Convolution {
  cudnnHandle_t handle;
  cudnnTensorDescriptor_t x;
  cudnnFilterDescriptor_t w;
  cudnnConvolutionDescriptor_t conv;
  cudnnTensorDescriptor_t y;
};

// Each gives the fastest algorithm within `limit` bytes, a deterministic one if any fits. If none
// fits at all, it warns and gives the leanest.
cudnnConvolutionFwdAlgo_t ForwardAlgorithm(const Convolution& c, size_t limit);
cudnnConvolutionBwdFilterAlgo_t BackwardFilterAlgorithm(const Convolution& c, size_t limit);
cudnnConvolutionBwdDataAlgo_t BackwardDataAlgorithm(const Convolution& c, size_t limit);

}  // namespace caffe::cudnn

#endif  // CAFFE_GPU_CUDNN_ALGORITHMS_HPP_
