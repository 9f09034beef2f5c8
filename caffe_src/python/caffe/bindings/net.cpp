#include <pybind11/numpy.h>

#include <optional>
#include <string>

#include "blob.hpp"
#include "caffe/base/text_proto.hpp"
#include "caffe/layers/memory_data_layer.hpp"
#include "caffe/util/io.hpp"
#include "caffe/util/upgrade_proto.hpp"

namespace caffe::python {
namespace {

using Stages = std::optional<vector<string>>;

shared_ptr<Net<float>> Build(NetParameter param, int phase, int level, const Stages& stages,
                             const std::optional<Path>& weights) {
  if (!Phase_IsValid(phase)) LOG(FATAL) << "phase must be caffe.TRAIN or caffe.TEST, not " << phase;
  NetState& state = *param.mutable_state();
  state.set_phase(static_cast<Phase>(phase));
  state.set_level(level);
  for (const string& stage : stages.value_or(vector<string>())) state.add_stage(stage);
  const shared_ptr<Net<float>> net(new Net<float>(param));
  if (weights) net->CopyTrainedLayersFrom(weights->string());
  return net;
}

shared_ptr<Net<float>> FromFile(const Path& file, int phase, int level, const Stages& stages,
                                const std::optional<Path>& weights) {
  NetParameter param;
  ReadNetParamsFromTextFileOrDie(file, &param);
  return Build(param, phase, level, stages, weights);
}

shared_ptr<Net<float>> FromString(const string& text, int phase, int level, const Stages& stages,
                                  const std::optional<Path>& weights) {
  NetParameter param;
  ParseTextProto(text, "<string>", &param);
  UpgradeNetAsNeeded("<string>", &param);
  return Build(param, phase, level, stages, weights);
}

void Save(const Net<float>& net, const Path& file) {
  NetParameter param;
  net.ToProto(&param);
  WriteProtoToBinaryFile(param, file.string());
}

void CheckArray(const char* name, const py::array& array, const vector<py::ssize_t>& shape) {
  if (!py::isinstance<py::array_t<float, py::array::c_style>>(array)) {
    LOG(FATAL) << name << " must be a C-contiguous float32 array";
  }
  const vector<py::ssize_t> found(array.shape(), array.shape() + array.ndim());
  if (found != shape) {
    LOG(FATAL) << name << " must have shape " << py::str(py::cast(shape)).cast<string>() << ", not "
               << py::str(py::cast(found)).cast<string>();
  }
}

void SetInputArrays(py::object self, const py::array& data, const py::array& labels) {
  const auto& layers = self.cast<Net<float>&>().layers();
  auto* layer = layers.empty() ? nullptr : dynamic_cast<MemoryDataLayer<float>*>(layers[0].get());
  if (!layer) LOG(FATAL) << "set_input_arrays needs a net whose first layer is MemoryData";
  const py::ssize_t samples = data.ndim() ? data.shape(0) : 0;
  CheckArray("data", data, {samples, layer->channels(), layer->height(), layer->width()});
  CheckArray("labels", labels, {samples, 1, 1, 1});
  if (samples == 0 || samples % layer->batch_size() != 0) {
    LOG(FATAL) << "the arrays must hold whole batches of " << layer->batch_size() << ", not "
               << samples << " samples";
  }
  const auto values = [](const py::array& array) {
    return static_cast<float*>(const_cast<void*>(array.data()));
  };
  layer->Reset(values(data), values(labels), samples);
  self.attr("_input_arrays") = py::make_tuple(data, labels);  // The layer only points at them.
}

class LayerCallback final : public Net<float>::Callback {
 public:
  explicit LayerCallback(py::function function) : function_(function) {}

 private:
  void run(int layer) override {
    const py::gil_scoped_acquire gil;
    function_(layer);
  }

  py::function function_;
};

template <void (Net<float>::*add)(Net<float>::Callback*)>
void AddCallback(py::object self, py::function function) {
  (self.cast<Net<float>&>().*add)(OwnedBy<LayerCallback>(self, function));
}

}  // namespace

void BindNet(py::module_& module) {
  using namespace py::literals;
  using Self = Net<float>;
  const auto level = "level"_a = 0;
  const auto stages = "stages"_a = py::none();
  const auto weights = "weights"_a = py::none();
  NetClass(module, "Net", py::dynamic_attr())
      .def(py::init(&FromFile), "network_file"_a, "phase"_a, level, stages, weights)
      .def(py::init([](const Path& file, const Path& weights, int phase) {
        return FromFile(file, phase, 0, std::nullopt, weights);
      }))
      .def_static("from_string", &FromString, "text"_a, "phase"_a, level, stages, weights)
      .def("_forward", &Self::ForwardFromTo, WithoutGil())
      .def("_backward", &Self::BackwardFromTo, WithoutGil())
      .def("reshape", &Self::Reshape)
      .def("clear_param_diffs", &Self::ClearParamDiffs)
      .def("share_with", &Self::ShareTrainedLayersWith, py::arg().none(false))
      .def("copy_from", [](Self& net, const Path& file) { net.CopyTrainedLayersFrom(file); })
      .def("load_hdf5", [](Self& net, const Path& file) { net.CopyTrainedLayersFrom(file); })
      .def("save", &Save)
      .def("save_hdf5", [](const Self& net, const Path& file) { net.ToHDF5(file); })
      .def("_set_input_arrays", &SetInputArrays)
      .def("_bottom_ids", &Self::bottom_ids)
      .def("_top_ids", &Self::top_ids)
      .def_property_readonly("layers", &Self::layers)
      .def_property_readonly("_blobs",
                             [](const Self& net) {
                               return vector<BlobHandle>(net.blobs().begin(), net.blobs().end());
                             })
      .def_property_readonly("_blob_loss_weights", &Self::blob_loss_weights)
      .def_property_readonly("_blob_names", &Self::blob_names)
      .def_property_readonly("_layer_names", &Self::layer_names)
      .def_property_readonly("_inputs", &Self::input_blob_indices)
      .def_property_readonly("_outputs", &Self::output_blob_indices)
      .def("before_forward", &AddCallback<&Self::add_before_forward>)
      .def("after_forward", &AddCallback<&Self::add_after_forward>)
      .def("before_backward", &AddCallback<&Self::add_before_backward>)
      .def("after_backward", &AddCallback<&Self::add_after_backward>);
}

}  // namespace caffe::python
