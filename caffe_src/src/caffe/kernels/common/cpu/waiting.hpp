#ifndef CAFFE_KERNELS_COMMON_CPU_WAITING_HPP_
#define CAFFE_KERNELS_COMMON_CPU_WAITING_HPP_

namespace caffe::kernels {

// An idle OpenMP thread spins, which is the fastest way to wait while it has a processor to itself,
// and ruinous when it keeps the thread that it waits for from running. Called often, this notices
// other jobs, and lets idle threads sleep for as long as those last. Results do not change.
void AdaptWaiting();

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_COMMON_CPU_WAITING_HPP_
