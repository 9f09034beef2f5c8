#include "caffe/kernels/convolution/convolution.hpp"

#include "bindings.hpp"
#include "caffe/kernels/gemm/bfloat16.hpp"

namespace caffe::python {
namespace {

const Extension kConvolution([](py::module_& module) {
  module.def("set_convolution_algorithm", &kernels::PreferConvolution, py::arg("name"),
             "Prefer the named algorithm on the CPU, for the shapes that it can do. 'auto' chooses "
             "by shape, and the error for any other name lists them all.");
  module.def("has_bfloat16", &kernels::HasBfloat16,
             "Whether this processor has the instructions that mixed precision needs.");
  module.def("convolution_counts", &kernels::TakeConvolutionCounts,
             "The images that each algorithm has taken, in either pass, since the last call.");
});

}  // namespace
}  // namespace caffe::python
