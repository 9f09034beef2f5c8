#include "caffe/solver/state.hpp"

#include <hdf5_hl.h>

#include <filesystem>

#include "caffe/base/atomic_file.hpp"
#include "caffe/base/hdf5_file.hpp"
#include "caffe/net/load_weights.hpp"
#include "caffe/util/hdf5.hpp"
#include "caffe/util/io.hpp"

namespace caffe {
namespace {

namespace fs = std::filesystem;

// The seed, then the records consumed.
constexpr char kResumeDataset[] = "resume";

SolverState::Resume LoadResume(hid_t file) {
  hsize_t shape[H5S_MAX_RANK] = {};
  CHECK_GE(H5LTget_dataset_info(file, kResumeDataset, shape, nullptr, nullptr), 0);
  CHECK(shape[0] > 0 && shape[1] == 0) << "the dataset '" << kResumeDataset << "' is damaged";
  vector<uint64_t> numbers(shape[0]);
  CHECK_GE(H5LTread_dataset(file, kResumeDataset, H5T_NATIVE_UINT64, numbers.data()), 0);
  SolverState::Resume resume;
  resume.set_seed(numbers[0]);
  resume.mutable_records()->Add(numbers.begin() + 1, numbers.end());
  return resume;
}

// The weights that lie beside the state win, so that a folder can be moved or copied.
string WeightsPath(const SolverState& state, const fs::path& state_path) {
  const fs::path beside = state_path.parent_path() / fs::path(state.learned_net()).filename();
  return fs::exists(beside) ? beside.string() : state.learned_net();
}

}  // namespace

// Our field goes first, so that every state ends with current_step and any cut shows.
void WriteSolverState(SolverState state, const string& path) {
  SolverState ours;
  ours.set_allocated_resume(state.release_resume());
  string bytes = ours.SerializeAsString();
  CHECK(state.AppendToString(&bytes)) << path << " would be past protobuf's limit of 2 GiB";
  WriteFileAtomically(path, bytes);
}

void SaveResume(hid_t file, const SolverState::Resume& resume) {
  vector<uint64_t> numbers = {resume.seed()};
  numbers.insert(numbers.end(), resume.records().begin(), resume.records().end());
  const hsize_t size = numbers.size();
  CHECK_GE(H5LTmake_dataset(file, kResumeDataset, 1, &size, H5T_NATIVE_UINT64, numbers.data()), 0);
}

SolverState ReadSolverState(const string& path) {
  SolverState state;
  if (!ReadProtoFromBinaryFile(path, &state) || !state.has_current_step()) {
    LOG(FATAL) << path << " is cut short, or is not a solver state";
  }
  return state;
}

template <typename Dtype>
SolverState ReadSolverStateHDF5(const string& path) {
  const HDF5File file(path, HDF5File::kRead);
  const ErrorScope scope("solver state", path);
  SolverState state;
  state.set_iter(hdf5_load_int(file.id(), "iter"));
  state.set_current_step(hdf5_load_int(file.id(), "current_step"));
  if (H5LTfind_dataset(file.id(), "learned_net")) {
    state.set_learned_net(hdf5_load_string(file.id(), "learned_net"));
  }
  if (H5Lexists(file.id(), kResumeDataset, H5P_DEFAULT) > 0) {
    *state.mutable_resume() = LoadResume(file.id());
  }
  const hid_t history = H5Gopen2(file.id(), "history", H5P_DEFAULT);
  for (int i = 0; i < hdf5_get_num_links(history); ++i) {
    Blob<Dtype> blob;
    hdf5_load_nd_dataset(history, std::to_string(i).c_str(), 0, kMaxBlobAxes, &blob, true);
    blob.ToProto(state.add_history());
  }
  return state;
}

template <typename Dtype>
void LoadSolverState(const SolverState& state, const string& path, Net<Dtype>* net,
                     const vector<shared_ptr<Blob<Dtype>>>& history) {
  const ErrorScope scope("solver state", path);
  bool fits = state.history_size() == history.size();
  for (int i = 0; fits && i < history.size(); ++i) fits = history[i]->ShapeEquals(state.history(i));
  if (!fits) LOG(FATAL) << "its history belongs to another net or another type of solver";
  if (state.has_learned_net()) LoadWeights(net, {WeightsPath(state, path)}, Coverage::kAll);
  for (int i = 0; i < history.size(); ++i) history[i]->FromProto(state.history(i), false);
}

template SolverState ReadSolverStateHDF5<float>(const string&);
template SolverState ReadSolverStateHDF5<double>(const string&);
template void LoadSolverState(const SolverState&, const string&, Net<float>*,
                              const vector<shared_ptr<Blob<float>>>&);
template void LoadSolverState(const SolverState&, const string&, Net<double>*,
                              const vector<shared_ptr<Blob<double>>>&);

}  // namespace caffe
