#include "caffe/kernels/common/runtime.hpp"

#include <cstdlib>
#include <optional>
#include <string>

#include "bindings.hpp"
#include "caffe/util/benchmark.hpp"
#include "caffe/util/nccl.hpp"

namespace caffe::python {
namespace {

void InitLog(std::optional<int> level, std::optional<bool> to_stderr) {
  if (level) FLAGS_minloglevel = *level;
  if (to_stderr) FLAGS_logtostderr = *to_stderr;
  if (google::IsGoogleLoggingInitialized()) return;
  google::InitGoogleLogging("");
  google::InstallFailureSignalHandler();
}

#ifdef CPU_ONLY
int GpuCount() { return 0; }
void RequireGpu(int) { LOG(FATAL) << "a GPU was asked for, but this build has no CUDA"; }
#endif

void SetModeGpu() {
  RequireGpu(0);
  Caffe::set_mode(Caffe::GPU);
}

void SetDevice(int device) {
  RequireGpu(device);
  Caffe::SetDevice(device);
}

py::dict BuildInfo() {
  py::dict info;
  info["compiler"] = __VERSION__;
#ifndef CPU_ONLY
  info["cuda"] = py::str("{}.{}").format(CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
#endif
#ifdef USE_CUDNN
  info["cudnn"] = py::str("{}.{}").format(CUDNN_MAJOR, CUDNN_MINOR);
#endif
#ifdef USE_NCCL
  info["nccl"] = py::str("{}.{}").format(NCCL_MAJOR, NCCL_MINOR);
#endif
  return info;
}

}  // namespace

void BindRuntime(py::module_& module) {
  module.def("init_log", &InitLog, py::arg("level") = py::none(), py::arg("stderr") = py::none());
  module.def("log", [](const std::string& message) { LOG(INFO) << message; });
  module.def("build_info", &BuildInfo);
  module.def("layer_type_list", &LayerRegistry<float>::LayerTypeList);
  module.def("set_random_seed", &Caffe::set_random_seed);

  module.def("gpu_count", &GpuCount, "The usable GPUs; 0 without a driver or in a CPU build.");
  module.def("set_mode_cpu", [] { Caffe::set_mode(Caffe::CPU); });
  module.def("set_mode_gpu", &SetModeGpu);
  module.def("set_device", &SetDevice);

  module.def("simd_targets", &kernels::SimdTargets, "The targets that run here, best first.");
  module.def("simd_target", &kernels::SimdTarget);
  module.def("set_simd_target", &kernels::SetSimdTarget);
  module.def("threads", &kernels::Threads);
  module.def("set_threads", &kernels::SetThreads);
  if (const char* target = std::getenv("CAFFE_SIMD"); target && *target) {
    kernels::SetSimdTarget(target);
  }

  py::class_<Timer>(module, "Timer")
      .def(py::init<>())
      .def("start", &Timer::Start)
      .def("stop", &Timer::Stop)
      .def_property_readonly("ms", &Timer::MilliSeconds);
}

}  // namespace caffe::python
