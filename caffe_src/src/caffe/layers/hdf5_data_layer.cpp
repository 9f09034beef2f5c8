#ifdef USE_HDF5
#include "caffe/layers/hdf5_data_layer.hpp"

#include <algorithm>
#include <numeric>

#include "caffe/base/hdf5_file.hpp"
#include "caffe/base/seeding.hpp"
#include "caffe/data/list_file.hpp"
#include "caffe/data/shuffled_order.hpp"
#include "caffe/util/hdf5.hpp"

namespace caffe {
namespace {

vector<int> DatasetShape(hid_t file, const string& name) {
  int axes = 0;
  hsize_t sizes[H5S_MAX_RANK] = {};
  if (H5LTget_dataset_ndims(file, name.c_str(), &axes) < 0 || axes == 0 ||
      H5LTget_dataset_info(file, name.c_str(), sizes, nullptr, nullptr) < 0) {
    LOG(FATAL) << "it has no dataset '" << name << "' with rows";
  }
  if (std::accumulate(sizes, sizes + axes, 1.0, std::multiplies<>()) > INT_MAX) {
    LOG(FATAL) << "'" << name << "' is past the limit of 2^31 - 1 values; split the file";
  }
  return vector<int>(sizes, sizes + axes);
}

}  // namespace

template <typename Dtype>
void HDF5DataLayer<Dtype>::LayerSetUp(const vector<Blob<Dtype>*>&,
                                      const vector<Blob<Dtype>*>& top) {
  if (this->layer_param_.has_transform_param()) LOG(FATAL) << "HDF5Data takes no transform_param";
  files_.clear();
  top_shapes_.clear();
  loaded_file_.reset();
  epoch_rows_ = 0;
  for (const string& path : ReadPathList(options().source())) {
    files_.push_back({path, Survey(path)});
    epoch_rows_ += files_.back().rows;
  }
  if (epoch_rows_ == 0) LOG(FATAL) << "the files of " << options().source() << " hold no rows";
  for (size_t i = 0; i < top_shapes_.size(); ++i) top[i]->Reshape(top_shapes_[i]);
  Seek(PeekSeed(), 0);
  RowOf(0);
}

// Returns a file's number of rows, and holds its datasets to the shapes of the first file's.
template <typename Dtype>
int HDF5DataLayer<Dtype>::Survey(const string& path) {
  const HDF5File file(path, HDF5File::kRead);
  const ErrorScope scope("file", path);
  const auto& names = this->layer_param_.top();
  int rows = 0;
  for (int i = 0; i < names.size(); ++i) {
    vector<int> shape = DatasetShape(file.id(), names[i]);
    if (i == 0) rows = shape[0];
    if (shape[0] != rows) {
      LOG(FATAL) << "'" << names[0] << "' has " << rows << " rows, but '" << names[i] << "' has "
                 << shape[0];
    }
    shape[0] = options().batch_size();
    if (files_.empty()) top_shapes_.push_back(shape);
    if (shape != top_shapes_[i]) {
      LOG(FATAL) << "the rows of '" << names[i] << "' differ in shape from those in "
                 << files_[0].path;
    }
  }
  return rows;
}

template <typename Dtype>
void HDF5DataLayer<Dtype>::Load(size_t index) {
  if (index == loaded_file_) return;
  loaded_file_.reset();
  datasets_.clear();
  const File& listed = files_[index];
  const HDF5File file(listed.path, HDF5File::kRead);
  const ErrorScope scope("file", listed.path);
  for (size_t i = 0; i < top_shapes_.size(); ++i) {
    vector<int> shape = top_shapes_[i];
    shape[0] = listed.rows;
    datasets_.emplace_back(new Blob<Dtype>(shape));
    hdf5_load_nd_dataset(file.id(), this->layer_param_.top(i).c_str(), 1, kMaxBlobAxes,
                         datasets_[i].get(), /*reshape=*/false);
  }
  loaded_file_ = index;
}

template <typename Dtype>
void HDF5DataLayer<Dtype>::Seek(uint64_t seed, uint64_t records) {
  stream_.Seek(seed, records);
  taken_ = 0;
  epoch_.reset();
  row_order_.clear();
}

template <typename Dtype>
vector<size_t> HDF5DataLayer<Dtype>::Order(size_t size, uint64_t salt, uint64_t epoch) const {
  if (options().shuffle()) return ShuffledOrder(size, stream_.layer_seed() + salt, epoch);
  vector<size_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

template <typename Dtype>
size_t HDF5DataLayer<Dtype>::RowOf(uint64_t record) {
  if (record - first_record_ < row_order_.size()) return row_order_[record - first_record_];
  row_order_.clear();
  const uint64_t epoch = record / epoch_rows_;
  if (epoch != epoch_) {
    file_order_ = Order(files_.size(), 0, epoch);
    file_ends_.clear();
    uint64_t end = 0;
    for (size_t file : file_order_) file_ends_.push_back(end += files_[file].rows);
    epoch_ = epoch;
  }
  const auto end = std::upper_bound(file_ends_.begin(), file_ends_.end(), record % epoch_rows_);
  const size_t file = file_order_[end - file_ends_.begin()];
  Load(file);
  row_order_ = Order(files_[file].rows, 1 + file, epoch);
  first_record_ = epoch * epoch_rows_ + *end - files_[file].rows;
  return row_order_[record - first_record_];
}

template <typename Dtype>
void HDF5DataLayer<Dtype>::Forward_cpu(const vector<Blob<Dtype>*>&,
                                       const vector<Blob<Dtype>*>& top) {
  for (size_t i = 0; i < top_shapes_.size(); ++i) top[i]->Reshape(top_shapes_[i]);
  // The position moves only once the batch is whole, so an error skips nothing.
  RecordStream stream = stream_;
  for (size_t item = 0; item < options().batch_size(); ++item) {
    const size_t row = RowOf(stream.Next());
    for (size_t i = 0; i < top_shapes_.size(); ++i) {
      const size_t size = top[i]->count(1);
      std::copy_n(datasets_[i]->cpu_data() + row * size, size,
                  top[i]->mutable_cpu_data() + item * size);
    }
  }
  stream_ = stream;
  taken_ += options().batch_size();
}

INSTANTIATE_CLASS(HDF5DataLayer);
REGISTER_LAYER_CLASS(HDF5Data);

}  // namespace caffe
#endif  // USE_HDF5
