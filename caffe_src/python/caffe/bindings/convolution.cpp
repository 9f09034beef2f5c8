#include "caffe/kernels/convolution/convolution.hpp"

#include "bindings.hpp"

namespace caffe::python {
namespace {

const Extension kConvolution([](py::module_& module) {
  module.def("set_convolution_algorithm", &kernels::PreferConvolution, py::arg("name"),
             "Prefer 'spectral', 'unfolded' or 'onednn' on the CPU; 'auto' chooses by shape.");
});

}  // namespace
}  // namespace caffe::python
