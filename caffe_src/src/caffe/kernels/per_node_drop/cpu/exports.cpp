#include "caffe/kernels/common/cpu/exports.hpp"
// Keep this order.
#include "caffe/kernels/per_node_drop/exports.hpp"
