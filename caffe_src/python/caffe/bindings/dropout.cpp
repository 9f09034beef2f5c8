#include "bindings.hpp"
#include "caffe/layers/drop_rate.hpp"

namespace caffe::python {
namespace {

py::dict DropoutRates(const Net<float>& net) {
  py::dict rates;
  for (const auto& layer : net.layers()) {
    if (const DropRate* rate = DropRateOf(layer.get())) {
      rates[py::str(layer->layer_param().name())] = rate->Current();
    }
  }
  return rates;
}

void SetDropoutRate(const Net<float>& net, const string& name, double value) {
  const ErrorScope scope("layer", name);
  DropRate* rate = net.has_layer(name) ? DropRateOf(net.layer_by_name(name).get()) : nullptr;
  if (!rate) LOG(FATAL) << "the net has no Dropout or PerNodeDrop layer of this name";
  rate->Set(value);
}

const Extension kDropout([](py::module_& module) {
  py::class_<DropoutSchedule>(module, "DropoutSchedule", "A dropout rate by epoch, as '0*3:0.5'.")
      .def(py::init<const string&>(), py::arg("text"))
      .def("rate", &DropoutSchedule::Rate, py::arg("epochs_done"))
      .def("entry", &DropoutSchedule::EntryIndex, py::arg("epochs_done"),
           "The index of the entry in force.");
  BoundNet(module)
      .def_property_readonly("dropout_rates", &DropoutRates, "The current rates, by layer name.")
      .def("set_dropout_rate", &SetDropoutRate, py::arg("name"), py::arg("rate"),
           "Gives a layer a constant rate, in place of any schedule.");
});

}  // namespace
}  // namespace caffe::python
