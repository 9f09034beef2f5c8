#include "caffe/solver/snapshot_checks.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cmath>
#include <cstring>
#include <filesystem>

namespace caffe {
namespace {

void PrepareFolder(const string& prefix) {
  const ErrorScope scope("snapshot_prefix", prefix);
  const auto folder = std::filesystem::absolute(prefix + "_iter").parent_path();
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure) LOG(FATAL) << "cannot make the folder: " << failure.message();
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    throw Error(string("cannot write to the folder: ") + std::strerror(errno));
  }
}

void CheckHDF5Names(const vector<string>& names) {
  set<string> seen;
  for (const string& name : names) {
    if (name.empty() || name.find('/') != string::npos || !seen.insert(name).second) {
      LOG(FATAL) << "snapshot_format HDF5 needs unique layer names without '/', unlike '" << name
                 << "'";
    }
  }
}

}  // namespace

template <typename Dtype>
void PrepareSnapshots(const SolverParameter& solver, const Net<Dtype>& net) {
  PrepareFolder(solver.snapshot_prefix());
  if (solver.snapshot_format() == SolverParameter::HDF5) return CheckHDF5Names(net.layer_names());
  size_t bytes = 0;
  for (const auto& blob : net.params()) bytes += blob->count() * sizeof(Dtype);
  const bool two_histories = solver.type() == "Adam" || solver.type() == "AdaDelta";
  if (bytes * (two_histories || solver.snapshot_diff() ? 2 : 1) > INT_MAX) {
    LOG(FATAL) << "a snapshot would be past protobuf's limit of 2 GiB; set snapshot_format: HDF5";
  }
}

template <typename Dtype>
void CheckWeightsAreFinite(const Net<Dtype>& net, int iteration) {
  for (size_t i = 0; i < net.layers().size(); ++i) {
    for (const auto& blob : net.layers()[i]->blobs()) {
      const Dtype* weights = blob->cpu_data();
      if (std::all_of(weights, weights + blob->count(), [](Dtype w) { return std::isfinite(w); })) {
        continue;
      }
      const ErrorScope scope("layer", net.layer_names()[i]);
      throw DivergedError("training diverged: the weights are not finite at iteration " +
                          std::to_string(iteration));
    }
  }
}

template void PrepareSnapshots(const SolverParameter&, const Net<float>&);
template void PrepareSnapshots(const SolverParameter&, const Net<double>&);
template void CheckWeightsAreFinite(const Net<float>&, int);
template void CheckWeightsAreFinite(const Net<double>&, int);

}  // namespace caffe
