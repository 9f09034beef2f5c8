#ifdef USE_HDF5
#include "caffe/data/hdf5_batches.hpp"

#include <hdf5_hl.h>

#include <algorithm>
#include <filesystem>
#include <type_traits>

#include "caffe/base/hdf5_file.hpp"

namespace caffe {
namespace {

using Shape = vector<hsize_t>;

class Handle {
 public:
  explicit Handle(hid_t id) : id_(id) { CHECK_GE(id, 0) << "HDF5 cannot write it"; }
  Handle(const Handle&) = delete;
  ~Handle() { H5Idec_ref(id_); }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

template <typename Dtype>
hid_t ValueType() {
  return std::is_same_v<Dtype, float> ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
}

template <typename Dtype>
void CreateEmpty(hid_t file, const char* name, const Blob<Dtype>& blob) {
  constexpr int kChunkValues = 1 << 12;
  Shape shape(blob.shape().begin(), blob.shape().end()), limit = shape, chunk = shape;
  shape[0] = 0;
  limit[0] = H5S_UNLIMITED;
  chunk[0] = std::max(1, kChunkValues / std::max(1, blob.count(1)));
  const Handle space(H5Screate_simple(shape.size(), shape.data(), limit.data()));
  const Handle layout(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_chunk(layout, chunk.size(), chunk.data());
  const Handle dataset(
      H5Dcreate2(file, name, ValueType<Dtype>(), space, H5P_DEFAULT, layout, H5P_DEFAULT));
}

// The rows that are stored, which must be shaped like the blob's.
template <typename Dtype>
hsize_t StoredRows(hid_t file, const char* name, const Blob<Dtype>& blob) {
  hsize_t stored[H5S_MAX_RANK] = {};
  if (H5LTget_dataset_info(file, name, stored, nullptr, nullptr) < 0 ||
      !std::equal(blob.shape().begin() + 1, blob.shape().end(), stored + 1)) {
    LOG(FATAL) << "a batch of " << blob.shape_string() << " does not fit the rows of '" << name
               << "' before it";
  }
  return stored[0];
}

template <typename Dtype>
void WriteRows(hid_t file, const char* name, hsize_t first_row, const Blob<Dtype>& blob) {
  const Shape batch(blob.shape().begin(), blob.shape().end());
  Shape start(batch.size()), whole = batch;
  start[0] = first_row;
  whole[0] += first_row;
  const Handle dataset(H5Dopen2(file, name, H5P_DEFAULT));
  CHECK_GE(H5Dset_extent(dataset, whole.data()), 0);
  const Handle target(H5Dget_space(dataset));
  const Handle source(H5Screate_simple(batch.size(), batch.data(), nullptr));
  H5Sselect_hyperslab(target, H5S_SELECT_SET, start.data(), nullptr, batch.data(), nullptr);
  CHECK_GE(H5Dwrite(dataset, ValueType<Dtype>(), source, target, H5P_DEFAULT, blob.cpu_data()), 0)
      << "cannot write '" << name << "'";
}

}  // namespace

template <typename Dtype>
void HDF5Batches::Append(const string& path, const Blob<Dtype>& data, const Blob<Dtype>& label) {
  owner_.Require();
  HDF5File file(path, started_ ? HDF5File::kUpdate : HDF5File::kCreate);
  const ErrorScope scope("file", path);
  if (started_) {
    // Asked first, since HDF5 does not recover from a failed write.
    const size_t bytes = (size_t(data.count()) + label.count()) * sizeof(Dtype) + (1 << 20);
    if (std::filesystem::space(path).available < bytes) LOG(FATAL) << "the disk is full";
  } else {
    CreateEmpty(file.id(), "data", data);
    CreateEmpty(file.id(), "label", label);
  }
  const hsize_t data_rows = StoredRows(file.id(), "data", data);
  const hsize_t label_rows = StoredRows(file.id(), "label", label);
  WriteRows(file.id(), "data", data_rows, data);
  WriteRows(file.id(), "label", label_rows, label);
  if (started_) {
    CHECK_GE(H5Fflush(file.id(), H5F_SCOPE_LOCAL), 0) << "cannot write it";
  } else {
    file.Commit();
  }
  started_ = true;
}

template void HDF5Batches::Append(const string&, const Blob<float>&, const Blob<float>&);
template void HDF5Batches::Append(const string&, const Blob<double>&, const Blob<double>&);

}  // namespace caffe
#endif  // USE_HDF5
