#include <algorithm>
#include <vector>

#include "bindings.hpp"

namespace caffe::python {
namespace {

std::vector<void (*)(py::module_&)>& Extensions() {
  static std::vector<void (*)(py::module_&)> extensions;
  return extensions;
}

// Below protocol 2, pickle makes an object of pybind11's base class, which aborts. From there on it
// raises TypeError, unless a subclass says how it is pickled.
void PickleAsProtocol2(py::handle type) {
  const auto reduce = [](py::handle self, int protocol) {
    const py::handle object(reinterpret_cast<PyObject*>(&PyBaseObject_Type));
    return object.attr("__reduce_ex__")(self, std::max(protocol, 2));
  };
  type.attr("__reduce_ex__") =
      py::cpp_function(reduce, py::name("__reduce_ex__"), py::is_method(type));
}

}  // namespace

Extension::Extension(void (*bind)(py::module_&)) { Extensions().push_back(bind); }

PYBIND11_MODULE(_caffe, module) {
  module.attr("__version__") = AS_STRING(CAFFE_VERSION);
  for (auto bind : {BindErrors, BindRuntime, BindBlob, BindLayer, BindNet, BindSolver, BindNccl}) {
    bind(module);
  }
  for (auto bind : Extensions()) bind(module);
  for (py::handle value : module.attr("__dict__").attr("values")()) {
    if (py::isinstance(value, py::type::of(module.attr("Net")))) PickleAsProtocol2(value);
  }
}

}  // namespace caffe::python
