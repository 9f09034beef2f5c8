#include "caffe/kernels/common/gpu/exports.hpp"
// Keep this order.
#include "caffe/kernels/dropout/exports.hpp"
