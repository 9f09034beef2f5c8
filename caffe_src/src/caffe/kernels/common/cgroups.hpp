// What a container lets this process use. `root` is where /proc and /sys are found.
#ifndef CAFFE_KERNELS_COMMON_CGROUPS_HPP_
#define CAFFE_KERNELS_COMMON_CGROUPS_HPP_

#include <optional>
#include <string>

namespace caffe::kernels {

// In processors' worth of time.
std::optional<double> CpuQuota(const std::string& root = "/");
// In bytes.
std::optional<double> MemoryQuota(const std::string& root = "/");

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_COMMON_CGROUPS_HPP_
