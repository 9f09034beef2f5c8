// Training on several GPUs, with one process for each.

#include "bindings.hpp"
#include "caffe/parallel.hpp"
#include "caffe/solver.hpp"

namespace caffe::python {

void BindNccl(py::module_& module) {
  using SolverPointer = shared_ptr<Solver<float>>;
  module.def("solver_count", &Caffe::solver_count);
  module.def("set_solver_count", &Caffe::set_solver_count);
  module.def("solver_rank", &Caffe::solver_rank);
  module.def("set_solver_rank", &Caffe::set_solver_rank);
  module.def("set_multiprocess", &Caffe::set_multiprocess);
#ifdef USE_NCCL
  module.def("has_nccl", [] { return true; });
  py::class_<NCCL<float>>(module, "NCCL")
      .def(py::init([](SolverPointer solver, const string& uid) {
        CHECK(uid.size() == NCCL_UNIQUE_ID_BYTES) << "uid must be the bytes from NCCL.new_uid()";
        const py::gil_scoped_release without_gil;
        return new NCCL<float>(solver, uid);
      }))
      .def_static("new_uid", [] { return py::bytes(NCCL<float>::new_uid()); })
      .def("bcast", &NCCL<float>::Broadcast, WithoutGil())
      .def("abort", &NCCL<float>::Abort, WithoutGil());
  py::reinterpret_borrow<py::class_<Solver<float>, SolverPointer>>(module.attr("Solver"))
      .def(
          "add_callback", [](Solver<float>& self, NCCL<float>& nccl) { self.add_callback(&nccl); },
          py::keep_alive<1, 2>());
  BoundNet(module).def(
      "after_backward", [](Net<float>& self, NCCL<float>& nccl) { self.add_after_backward(&nccl); },
      py::keep_alive<1, 2>());
#else
  struct NoNccl {};
  module.def("has_nccl", [] { return false; });
  py::class_<NoNccl>(module, "NCCL").def(py::init([](SolverPointer, const string&) -> NoNccl {
    throw Error("this build has no NCCL");
  }));
#endif
}

}  // namespace caffe::python
