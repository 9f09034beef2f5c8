#include <hwy/highway.h>
#include <strings.h>

#include <stdexcept>

#include "caffe/kernels/common/runtime.hpp"

namespace caffe::kernels {
namespace {

// Read once: choosing a target hides the others from Highway.
const std::vector<int64_t>& RunnableTargets() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

}  // namespace

std::vector<std::string> SimdTargets() {
  std::vector<std::string> names;
  for (int64_t target : RunnableTargets()) names.push_back(hwy::TargetName(target));
  return names;
}

std::string SimdTarget() { return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()); }

void SetSimdTarget(const std::string& name) {
  std::string known;
  for (int64_t target : RunnableTargets()) {
    if (strcasecmp(name.c_str(), hwy::TargetName(target)) == 0) {
      hwy::SetSupportedTargetsForTest(target);
      return;
    }
    known += std::string(" ") + hwy::TargetName(target);
  }
  throw std::invalid_argument("no SIMD target '" + name + "' here; choose from" + known);
}

}  // namespace caffe::kernels
