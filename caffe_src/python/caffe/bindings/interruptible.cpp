#include "interruptible.hpp"

#include <optional>

#include "caffe/base/deferred_signals.hpp"

namespace caffe::python {

void RunInterruptibly(Solver<float>& solver, const std::function<void()>& train) {
  const DeferredSignals termination({SIGTERM});
  std::optional<py::error_already_set> raised;
  bool stopping = false;
  // Asks once only: a test pass polls until it gets NONE.
  solver.SetActionFunction([&] {
    if (stopping) return SolverAction::NONE;
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) raised.emplace();
    stopping = raised || termination.received();
    return stopping ? SolverAction::STOP : SolverAction::NONE;
  });
  const std::shared_ptr<void> unhook(nullptr, [&](void*) { solver.SetActionFunction({}); });
  {
    const py::gil_scoped_release release;
    train();
  }
  if (termination.received() && Caffe::root_solver()) solver.Snapshot();
  if (raised) throw *raised;
}

}  // namespace caffe::python
