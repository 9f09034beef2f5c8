// Caffe's own test, for a net or a solver.

#include "caffe/net/scores.hpp"

#include <pybind11/numpy.h>

#include <map>
#include <optional>

#include "bindings.hpp"
#include "caffe/base/seeding.hpp"
#include "caffe/net/data_position.hpp"
#include "caffe/solver.hpp"

namespace caffe::python {
namespace {

using namespace py::literals;
using AfterBatch = std::optional<py::function>;
using Means = std::map<string, py::array_t<float>>;

int64_t SampleCount(const Net<float>& net) {
  for (const auto& layer : net.layers()) {
    if (const int64_t samples = layer->SampleCount()) return samples;
  }
  return 0;
}

// One forward pass that takes at most `most` samples from each data layer. The tops that it had to
// cut get their shapes back when it ends.
class Batch {
 public:
  Batch(Net<float>& net, const vector<int>& sources, int64_t most) {
    const py::gil_scoped_release release;
    int next = 0;
    for (const int source : sources) {
      loss += net.ForwardFromTo(next, source);
      next = source + 1;
      for (Blob<float>* top : net.top_vecs()[source]) {
        vector<int> shape = top->shape();
        if (shape[0] > most) cut_.emplace_back(top, shape);
        samples = shape[0] = std::min<int64_t>(shape[0], most);
        top->Reshape(shape);
      }
    }
    loss += net.ForwardFrom(next);
  }

  ~Batch() {
    for (const auto& [top, shape] : cut_) top->Reshape(shape);
  }

  float loss = 0;
  int samples = 0;

 private:
  vector<std::pair<Blob<float>*, vector<int>>> cut_;
};

// The data layers must be at their start.
Means Score(Net<float>& net, std::optional<int> iterations, const AfterBatch& after_batch) {
  vector<int> sources;
  for (size_t i = 0; !iterations && i < net.layers().size(); ++i) {
    if (net.layers()[i]->SampleCount()) sources.push_back(i);
  }
  if (!iterations && sources.empty()) {
    LOG(FATAL) << "the net has no data layer whose samples can be counted; give `iterations`";
  }
  Scores<float> scores(net);
  vector<vector<int>> shapes;
  for (int64_t left = iterations ? *iterations : SampleCount(net); left > 0;) {
    const Batch batch(net, sources, left);
    left -= iterations ? 1 : batch.samples;
    scores.Add(batch.loss);
    for (int i = shapes.size(); i < net.num_outputs(); ++i) {
      shapes.push_back(net.output_blobs()[i]->shape());
    }
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (after_batch) (*after_batch)();
  }
  Means means;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const vector<float> values = scores.Means(i);
    py::array_t<float> array(values.size(), values.data());
    // An output that grew between batches stays flat.
    if (size_t(Blob<float>(shapes[i]).count()) == values.size()) array = array.reshape(shapes[i]);
    means[net.blob_names()[net.output_blob_indices()[i]]] = array;
  }
  return means;
}

Means ScoreNet(Net<float>& net, std::optional<int> iterations, const AfterBatch& after_batch,
               std::optional<uint64_t> seed, uint64_t iteration) {
  if (seed) SeekData(net, *seed);
  RewindData(net);
  if (seed) SeedHostGenerator("test", {*seed, iteration, 0});
  return Score(net, iterations, after_batch);
}

Means ScoreSolver(Solver<float>& solver, size_t test_net, std::optional<int> iterations,
                  const AfterBatch& after_batch) {
  if (test_net >= solver.test_nets().size()) {
    LOG(FATAL) << "test_net is " << test_net << ", but the solver has "
               << solver.test_nets().size();
  }
  solver.BeginTest(test_net);
  return Score(*solver.test_nets()[test_net], iterations, after_batch);
}

const Extension kScores([](py::module_& module) {
  const auto iterations = "iterations"_a = py::none(), after_batch = "after_batch"_a = py::none();
  BoundNet(module)
      .def("score", &ScoreNet, iterations, after_batch, "seed"_a = py::none(), "iteration"_a = 0,
           "Test from the first sample, and return each output's mean. Without `iterations`, every "
           "sample counts once. With `seed`, it draws as a solver's test at `iteration` does.")
      .def_property_readonly("sample_count", &SampleCount)
      .def(
          "predictions",
          [](const Net<float>& net, const string& layer) {
            const vector<int> classes = Predictions(net, layer);
            return py::array_t<int>(classes.size(), classes.data());
          },
          "layer"_a, "The classes that an Accuracy or loss layer saw predicted in the last batch.");
  py::reinterpret_borrow<py::class_<Solver<float>, shared_ptr<Solver<float>>>>(
      module.attr("Solver"))
      .def("score", &ScoreSolver, "test_net"_a = 0, iterations, after_batch,
           "Net.score on a test net, with the current weights and this iteration's draws.");
});

}  // namespace
}  // namespace caffe::python
