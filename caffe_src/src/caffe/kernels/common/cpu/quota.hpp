#ifndef CAFFE_KERNELS_COMMON_CPU_QUOTA_HPP_
#define CAFFE_KERNELS_COMMON_CPU_QUOTA_HPP_

#include <optional>
#include <string>

namespace caffe::kernels {

// The processors' worth of time that the cgroups of this process allow, if any sets a limit.
// `root` is where /proc and /sys are found.
std::optional<double> CpuQuota(const std::string& root = "/");

// OpenMP starts a thread for each processor in the affinity mask, even in a container that may use
// only a few. This lowers the calling thread's count to the quota, unless the user has set it.
void FitThreadsToQuota();

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_COMMON_CPU_QUOTA_HPP_
