#include "caffe/net/scores.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

namespace caffe {
namespace {

// Whether the loss is a mean over the labels that are not ignored.
bool AveragesValidLabels(const LayerParameter& layer) {
  const LossParameter& loss = layer.loss_param();
  const bool sigmoid = layer.type() == "SigmoidCrossEntropyLoss";
  if (!sigmoid && layer.type() != "SoftmaxWithLoss" && layer.type() != "InfogainLoss") return false;
  if (loss.has_normalization()) return loss.normalization() == LossParameter::VALID;
  return loss.has_normalize() ? loss.normalize() : !sigmoid;
}

template <typename Dtype>
double BatchSize(const Blob<Dtype>& blob) {
  return blob.num_axes() > 0 ? blob.shape(0) : 1;
}

// The samples behind each value of a blob.
template <typename Dtype>
vector<double> Samples(const Net<Dtype>& net, const Blob<Dtype>* blob) {
  int index = net.layers().size() - 1;
  while (!std::count(net.top_vecs()[index].begin(), net.top_vecs()[index].end(), blob)) --index;
  const LayerParameter& layer = net.layers()[index]->layer_param();
  const auto& bottom = net.bottom_vecs()[index];
  if (layer.type() == "Split") return Samples(net, bottom[0]);
  const bool accuracy = layer.type() == "Accuracy", first = blob == net.top_vecs()[index][0];
  if (!accuracy && !(first && AveragesValidLabels(layer))) {
    const bool is_loss = net.layers()[index]->AutoTopBlobs();
    return vector<double>(blob->count(), BatchSize(is_loss ? *bottom[0] : *net.blobs()[0]));
  }
  const bool ignores =
      accuracy ? layer.accuracy_param().has_ignore_label() : layer.loss_param().has_ignore_label();
  const int ignored =
      accuracy ? layer.accuracy_param().ignore_label() : layer.loss_param().ignore_label();
  vector<double> samples(blob->count());
  const Dtype* labels = bottom[1]->cpu_data();
  for (int i = 0; i < bottom[1]->count(); ++i) {
    const int label = labels[i];
    if (!ignores || label != ignored) ++samples.at(first ? 0 : label);
  }
  return samples;
}

int ClassAxis(const LayerParameter& layer) {
  if (layer.type() == "Accuracy") return layer.accuracy_param().axis();
  if (layer.type() == "SoftmaxWithLoss") return layer.softmax_param().axis();
  if (layer.type() == "InfogainLoss") return layer.infogain_loss_param().axis();
  if (layer.type() != "HingeLoss" && layer.type() != "MultinomialLogisticLoss") {
    LOG(FATAL) << "a " << layer.type() << " layer judges no classes";
  }
  return 1;
}

}  // namespace

template <typename Dtype>
void Scores<Dtype>::Total::Add(double value, double samples) {
  if (samples == 0) return;
  sum += value * samples;
  weight += samples;
}

template <typename Dtype>
void Scores<Dtype>::Add(Dtype loss) {
  loss_.Add(loss, net_.blobs().empty() ? 1 : BatchSize(*net_.blobs()[0]));
  for (size_t output = 0; output < totals_.size(); ++output) {
    const Blob<Dtype>* blob = net_.output_blobs()[output];
    if (blob->count() == 0) continue;
    const vector<double> samples = Samples(net_, blob);
    vector<Total>& totals = totals_[output];
    totals.resize(std::max(totals.size(), samples.size()));
    const Dtype* values = blob->cpu_data();
    for (size_t i = 0; i < samples.size(); ++i) totals[i].Add(values[i], samples[i]);
  }
}

template <typename Dtype>
vector<Dtype> Scores<Dtype>::Means(int output) const {
  vector<Dtype> means;
  for (const Total& total : totals_[output]) means.push_back(total.Mean());
  return means;
}

template <typename Dtype>
vector<string> Scores<Dtype>::Lines() const {
  vector<string> lines;
  for (size_t output = 0; output < totals_.size(); ++output) {
    const int blob = net_.output_blob_indices()[output];
    const Dtype weight = net_.blob_loss_weights()[blob];
    for (const Dtype mean : Means(output)) {
      std::ostringstream line;
      line << net_.blob_names()[blob] << " = " << mean;
      if (weight) line << " (* " << weight << " = " << weight * mean << " loss)";
      lines.push_back(line.str());
    }
  }
  return lines;
}

template <typename Dtype>
vector<int> Predictions(const Net<Dtype>& net, const string& layer) {
  const ErrorScope scope("layer", layer);
  const auto& names = net.layer_names();
  const size_t index = std::find(names.begin(), names.end(), layer) - names.begin();
  if (index == names.size()) LOG(FATAL) << "the net has no such layer";
  const int given_axis = ClassAxis(net.layers()[index]->layer_param());
  const Blob<Dtype>&scores = *net.bottom_vecs()[index][0], &labels = *net.bottom_vecs()[index][1];
  vector<int> predictions(labels.count());
  if (predictions.empty()) return predictions;
  const int classes = scores.count() / labels.count();
  const int inner = labels.count() / scores.count(0, scores.CanonicalAxisIndex(given_axis));
  for (int i = 0; i < labels.count(); ++i) {
    const Dtype* values = scores.cpu_data() + i / inner * inner * classes + i % inner;
    const Dtype label = labels.cpu_data()[i];
    int best = 0;
    for (int c = 0; c < classes && best >= 0; ++c) {
      const Dtype value = values[c * inner], highest = values[best * inner];
      if (value > highest || (value == highest && best == label)) best = c;
      if (std::isnan(value)) best = -1;
    }
    predictions[i] = best;
  }
  return predictions;
}

INSTANTIATE_CLASS(Scores);
template vector<int> Predictions(const Net<float>&, const string&);
template vector<int> Predictions(const Net<double>&, const string&);

}  // namespace caffe
