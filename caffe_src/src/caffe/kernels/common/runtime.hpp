#ifndef CAFFE_KERNELS_COMMON_RUNTIME_HPP_
#define CAFFE_KERNELS_COMMON_RUNTIME_HPP_

#include <string>
#include <vector>

namespace caffe::kernels {

// The SIMD targets that this build has and this processor runs, best first.
std::vector<std::string> SimdTargets();
std::string SimdTarget();
// Throws std::invalid_argument for a name that is not in SimdTargets(), in any letter case.
void SetSimdTarget(const std::string& name);

// The threads of the calling thread's parallel regions.
int Threads();
void SetThreads(int count);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_COMMON_RUNTIME_HPP_
