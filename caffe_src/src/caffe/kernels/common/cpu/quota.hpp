#ifndef CAFFE_KERNELS_COMMON_CPU_QUOTA_HPP_
#define CAFFE_KERNELS_COMMON_CPU_QUOTA_HPP_

namespace caffe::kernels {

// OpenMP starts a thread for each processor in the affinity mask, even in a container that may use
// only a few. This lowers the calling thread's count to the quota, unless the user has set it.
void FitThreadsToQuota();

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_COMMON_CPU_QUOTA_HPP_
