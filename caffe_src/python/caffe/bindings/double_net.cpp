// A net in double precision, for finite differences: pycaffe's own nets are float.

#include <pybind11/numpy.h>

#include "bindings.hpp"
#include "caffe/base/text_proto.hpp"

namespace caffe::python {
namespace {

using Self = Blob<double>;

// Valid until the blob is reshaped.
template <double* (Self::*values)()>
py::array_t<double> View(py::handle self) {
  Self& blob = self.cast<Self&>();
  return py::array_t<double>(blob.shape(), (blob.*values)(), self);
}

const Extension kDoubleNet([](py::module_& module) {
  py::class_<Self, shared_ptr<Self>>(module, "_DoubleBlob")
      .def_property_readonly("data", &View<&Self::mutable_cpu_data>)
      .def_property_readonly("diff", &View<&Self::mutable_cpu_diff>)
      .def("reshape",
           [](Self& self, const py::args& sizes) { self.Reshape(sizes.cast<vector<int>>()); });
  py::class_<Net<double>>(module, "_DoubleNet")
      .def(py::init([](const string& text) {
        NetParameter param;
        ParseTextProto(text, "<string>", &param);
        return new Net<double>(param);
      }))
      .def("blob", &Net<double>::blob_by_name)
      .def("weights",
           [](const Net<double>& net, const string& layer) {
             return CHECK_NOTNULL(net.layer_by_name(layer))->blobs();
           })
      .def("forward", [](Net<double>& net) { return net.ForwardFrom(0); })
      .def("backward", &Net<double>::Backward);
});

}  // namespace
}  // namespace caffe::python
