#include "caffe/kernels/common/cpu/exports.hpp"
// Keep this order.
#include "caffe/kernels/dropout/exports.hpp"
