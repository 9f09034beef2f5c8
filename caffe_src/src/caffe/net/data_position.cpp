#include "caffe/net/data_position.hpp"

namespace caffe {

template <typename Dtype>
vector<uint64_t> RecordsConsumed(const Net<Dtype>& net) {
  vector<uint64_t> records;
  for (const auto& layer : net.layers()) {
    if (const auto consumed = layer->RecordsConsumed()) records.push_back(*consumed);
  }
  return records;
}

template <typename Dtype>
void SeekData(const Net<Dtype>& net, uint64_t seed, const vector<uint64_t>& records) {
  vector<Layer<Dtype>*> layers;
  for (const auto& layer : net.layers()) {
    if (layer->RecordsConsumed()) layers.push_back(layer.get());
  }
  // A state of format 1 lists only the layers of type Data.
  const auto is_data = [](const Layer<Dtype>* layer) { return layer->type() == string("Data"); };
  const bool lists_all = records.size() == layers.size();
  const bool lists_data = records.size() == std::count_if(layers.begin(), layers.end(), is_data);
  LOG_IF(WARNING, !lists_all && !lists_data && !records.empty())
      << "The net's data layers are not those of the snapshot, and start at their first record";
  auto next = records.begin();
  for (Layer<Dtype>* layer : layers) {
    layer->Seek(seed, lists_all || (lists_data && is_data(layer)) ? *next++ : 0);
  }
}

template <typename Dtype>
void RewindData(const Net<Dtype>& net) {
  for (const auto& layer : net.layers()) layer->Rewind();
}

template <typename Dtype>
void ReportTestCoverage(const Net<Dtype>& net, int iterations) {
  for (size_t i = 0; i < net.layers().size(); ++i) {
    const int64_t samples = net.layers()[i]->SampleCount();
    if (samples == 0) continue;
    const int64_t batch = net.top_vecs()[i][0]->shape(0);
    const int64_t scored = batch * iterations;
    LOG_IF(WARNING, scored != samples)
        << "Layer '" << net.layer_names()[i] << "' has " << samples << " samples, but a test of "
        << iterations << " iterations (test_iter) x " << batch << " scores " << scored << ": "
        << (scored < samples ? "the rest are never scored" : "some are scored more than once");
  }
}

#define INSTANTIATE_DATA_POSITION(Dtype)                                        \
  template vector<uint64_t> RecordsConsumed(const Net<Dtype>&);                 \
  template void SeekData(const Net<Dtype>&, uint64_t, const vector<uint64_t>&); \
  template void RewindData(const Net<Dtype>&);                                  \
  template void ReportTestCoverage(const Net<Dtype>&, int)

INSTANTIATE_DATA_POSITION(float);
INSTANTIATE_DATA_POSITION(double);

}  // namespace caffe
