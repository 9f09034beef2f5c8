#include "caffe/kernels/convolution/convolution.hpp"

#include "bindings.hpp"

namespace caffe::python {
namespace {

const Extension kConvolution([](py::module_& module) {
  module.def("set_convolution_algorithm", &kernels::PreferConvolution, py::arg("name"),
             "Prefer 'subsampled', 'winograd', 'depthwise', 'spectral', 'unfolded' or 'onednn' on "
             "the CPU, for "
             "the shapes that it can do; 'auto' chooses by shape.");
  module.def("convolution_counts", &kernels::TakeConvolutionCounts,
             "The images that each algorithm has taken, in either pass, since the last call.");
});

}  // namespace
}  // namespace caffe::python
