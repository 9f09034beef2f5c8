#include "caffe/solver/adamw.hpp"

#include "bindings.hpp"

namespace caffe::python {
namespace {

const Extension kAdamW([](py::module_& module) {
  using Self = AdamWSolver<float>;
  py::class_<Self, SGDSolver<float>, shared_ptr<Self>>(module, "AdamWSolver")
      .def(py::init([](const Path& file) { return new Self(file.string()); }));
});

}  // namespace
}  // namespace caffe::python
