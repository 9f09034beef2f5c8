#include "bindings.hpp"
#include "caffe/kernels/common/cgroups.hpp"

namespace caffe::python {
namespace {

const Extension kSharing([](py::module_& module) {
  module.def("cpu_quota", &kernels::CpuQuota, py::arg("root") = "/",
             "The processors that this process's cgroups allow, or None without a limit.");
});

}  // namespace
}  // namespace caffe::python
