#ifndef CAFFE_KERNELS_PER_NODE_DROP_FIXED_MASK_HPP_
#define CAFFE_KERNELS_PER_NODE_DROP_FIXED_MASK_HPP_

namespace caffe::kernels {

// A fixed mask is that of one sample, with every row as a step. Up to this many rows, writing out
// m W for a plain matrix product would cost more than the fused product.
constexpr int kMostFusedFixedRows = 16;

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_PER_NODE_DROP_FIXED_MASK_HPP_
