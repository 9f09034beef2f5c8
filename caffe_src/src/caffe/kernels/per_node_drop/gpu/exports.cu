#include "caffe/kernels/common/gpu/exports.hpp"
// Keep this order.
#include "caffe/kernels/per_node_drop/exports.hpp"
