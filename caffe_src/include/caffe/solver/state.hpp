#ifndef CAFFE_SOLVER_STATE_HPP_
#define CAFFE_SOLVER_STATE_HPP_

#include <hdf5.h>

#include <string>
#include <vector>

#include "caffe/net.hpp"

namespace caffe {

void WriteSolverState(SolverState state, const std::string& path);
void SaveResume(hid_t file, const SolverState::Resume& resume);

// Both refuse a file that is cut short.
SolverState ReadSolverState(const std::string& path);
template <typename Dtype>
SolverState ReadSolverStateHDF5(const std::string& path);

// Loads the weights and the history of the state that was read from `path`.
template <typename Dtype>
void LoadSolverState(const SolverState& state, const std::string& path, Net<Dtype>* net,
                     const std::vector<shared_ptr<Blob<Dtype>>>& history);

}  // namespace caffe

#endif  // CAFFE_SOLVER_STATE_HPP_
