#include "caffe/net/load_weights.hpp"

#include <hdf5.h>
#include <unistd.h>

#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cerrno>
#include <cstring>
#include <set>
#include <sstream>

#include "caffe/util/upgrade_proto.hpp"

namespace caffe {
namespace {

// Returns the layers that the file has weights for.
template <typename Dtype>
vector<int> LoadFile(Net<Dtype>* net, const string& file) {
  if (access(file.c_str(), R_OK) != 0) throw Error(std::strerror(errno));
  if (H5Fis_hdf5(file.c_str()) > 0) return net->CopyTrainedLayersFromHDF5(file);
  NetParameter saved;
  ReadNetParamsFromBinaryFileOrDie(file, &saved);
  if (saved.layer_size() == 0) LOG(FATAL) << "the file holds no layers";
  return net->CopyTrainedLayersFrom(saved);
}

// Goes by memory, since a layer that shares its weights is filled with their owner.
template <typename Dtype>
string LayersOutside(const Net<Dtype>& net, const set<const SyncedMemory*>& filled) {
  vector<string> names;
  for (size_t i = 0; i < net.layers().size(); ++i) {
    const auto& blobs = net.layers()[i]->blobs();
    const auto unfilled = [&](const auto& blob) { return !filled.count(blob->data().get()); };
    if (std::any_of(blobs.begin(), blobs.end(), unfilled)) names.push_back(net.layer_names()[i]);
  }
  return boost::join(names, ", ");
}

}  // namespace

template <typename Dtype>
void LoadWeights(Net<Dtype>* net, const vector<string>& files, Coverage coverage) {
  set<const SyncedMemory*> filled;
  for (const string& file : files) {
    const ErrorScope scope("weights", file);
    LOG(INFO) << "Loading weights from " << file;
    bool matched = net->params().empty() || coverage == Coverage::kAny;
    for (int layer : LoadFile(net, file)) {
      for (const auto& blob : net->layers()[layer]->blobs()) {
        filled.insert(blob->data().get());
        matched = true;
      }
    }
    if (!matched) LOG(FATAL) << "no saved layer is named like one of " << LayersOutside(*net, {});
  }
  const string left = LayersOutside(*net, filled);
  if (files.empty() || left.empty() || coverage == Coverage::kAny) return;
  const string report = boost::join(files, ", ") + " leaves these layers untrained: " + left;
  if (coverage == Coverage::kAll) throw Error(report);
  LOG(WARNING) << report;
}

template void LoadWeights(Net<float>*, const vector<string>&, Coverage);
template void LoadWeights(Net<double>*, const vector<string>&, Coverage);

vector<string> WeightFiles(const SolverParameter& solver) {
  vector<string> files;
  for (const string& list : solver.weights()) {
    if (access(list.c_str(), F_OK) == 0) {
      files.push_back(list);
      continue;
    }
    std::istringstream names(list);
    for (string name; std::getline(names, name, ',');) files.push_back(boost::trim_copy(name));
  }
  return files;
}

}  // namespace caffe
