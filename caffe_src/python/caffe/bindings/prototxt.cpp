// Caffe's own parsing, upgrades and filtering, for Python's messages. Only bytes pass between the
// two protobuf runtimes.

#include "bindings.hpp"
#include "caffe/util/upgrade_proto.hpp"

namespace caffe::python {
namespace {

template <typename Message>
py::object PythonClass() {
  const string name(Message::descriptor()->name());
  return py::module_::import("caffe.proto.caffe_pb2").attr(name.c_str());
}

template <typename Message>
py::object ToPython(const Message& message) {
  return PythonClass<Message>().attr("FromString")(py::bytes(message.SerializeAsString()));
}

template <typename Message>
Message FromPython(const char* argument, py::handle object) {
  if (!py::isinstance(object, PythonClass<Message>())) {
    throw py::type_error(string(argument) + " must be a caffe_pb2." +
                         string(Message::descriptor()->name()));
  }
  Message message;
  CHECK(message.ParseFromString(object.attr("SerializeToString")().cast<string>()));
  return message;
}

py::object ReadNet(const Path& path) {
  NetParameter net;
  ReadNetParamsFromTextFileOrDie(path, &net);
  return ToPython(net);
}

py::object ReadSolver(const Path& path) {
  SolverParameter solver;
  ReadSolverParamsFromTextFileOrDie(path, &solver);
  return ToPython(solver);
}

py::object FilterNet(py::handle net, py::handle state) {
  auto whole = FromPython<NetParameter>("net", net);
  UpgradeNetAsNeeded("<message>", &whole);
  *whole.mutable_state() = FromPython<NetState>("state", state);
  NetParameter filtered;
  Net<float>::FilterNet(whole, &filtered);
  return ToPython(filtered);
}

const Extension kPrototxt([](py::module_& module) {
  module.def("read_net", &ReadNet, py::arg("path"),
             "A prototxt as a caffe_pb2.NetParameter, upgraded to the current format.");
  module.def("read_solver", &ReadSolver, py::arg("path"),
             "A solver file as a caffe_pb2.SolverParameter, upgraded with the nets inside it.");
  module.def(
      "filter_net", &FilterNet, py::arg("net"), py::arg("state"),
      "A copy of a NetParameter with the given NetState and only the layers that run in it.");
});

}  // namespace
}  // namespace caffe::python
