#ifndef CAFFE_DATA_HDF5_BATCHES_HPP_
#define CAFFE_DATA_HDF5_BATCHES_HPP_

#include <string>

#include "caffe/blob.hpp"
#include "caffe/data/fork.hpp"

namespace caffe {

// Collects batches in the datasets "data" and "label" of an HDF5 file, which is closed and whole
// between two calls. The first batch replaces an existing file.
class HDF5Batches {
 public:
  template <typename Dtype>
  void Append(const std::string& path, const Blob<Dtype>& data, const Blob<Dtype>& label);

  // Makes the next batch the first.
  void Restart() { started_ = false; }

 private:
  OwningProcess owner_;
  bool started_ = false;
};

}  // namespace caffe

#endif  // CAFFE_DATA_HDF5_BATCHES_HPP_
