#include "caffe/base/limits.hpp"

#include "bindings.hpp"

namespace caffe::python {
namespace {

const Extension kLimits([](py::module_& module) {
  module.def("memory_limit", &MemoryLimit, py::arg("root") = "/",
             "The bytes that a CPU net may take: the machine's memory, or a container's share.");
});

}  // namespace
}  // namespace caffe::python
