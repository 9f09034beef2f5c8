#ifndef CAFFE_LAYERS_HDF5_DATA_LAYER_HPP_
#define CAFFE_LAYERS_HDF5_DATA_LAYER_HPP_

#include <optional>
#include <string>
#include <vector>

#include "caffe/data/record_stream.hpp"
#include "caffe/layer.hpp"

namespace caffe {

// Reads each top from the dataset of its name, in the HDF5 files of a list. One file is in memory
// at a time, so shuffling orders the files, and the rows within each. The order follows from a
// seed and a position.
template <typename Dtype>
class HDF5DataLayer : public Layer<Dtype> {
 public:
  explicit HDF5DataLayer(const LayerParameter& param) : Layer<Dtype>(param), stream_(param) {}

  void LayerSetUp(const vector<Blob<Dtype>*>& bottom, const vector<Blob<Dtype>*>& top) override;
  void Reshape(const vector<Blob<Dtype>*>&, const vector<Blob<Dtype>*>&) override {}

  const char* type() const override { return "HDF5Data"; }
  int ExactNumBottomBlobs() const override { return 0; }
  int MinTopBlobs() const override { return 1; }

  int64_t SampleCount() const override { return epoch_rows_; }
  std::optional<uint64_t> RecordsConsumed() const override { return stream_.RecordsAfter(taken_); }
  void Seek(uint64_t seed, uint64_t records) override;
  void Rewind() override { Seek(stream_.seed(), 0); }

 protected:
  void Forward_cpu(const vector<Blob<Dtype>*>& bottom, const vector<Blob<Dtype>*>& top) override;
  void Backward_cpu(const vector<Blob<Dtype>*>&, const vector<bool>&,
                    const vector<Blob<Dtype>*>&) override {}

 private:
  struct File {
    string path;
    int rows;
  };

  const HDF5DataParameter& options() const { return this->layer_param_.hdf5_data_param(); }
  int Survey(const string& path);
  void Load(size_t file);
  vector<size_t> Order(size_t size, uint64_t salt, uint64_t epoch) const;
  // Loads the file that holds a record, and returns its row there.
  size_t RowOf(uint64_t record);

  vector<File> files_;
  uint64_t epoch_rows_ = 0;
  vector<vector<int>> top_shapes_;
  RecordStream stream_;
  uint64_t taken_ = 0;

  std::optional<size_t> loaded_file_;
  vector<shared_ptr<Blob<Dtype>>> datasets_;
  // The epoch's files in order, and the record of the epoch at which each ends.
  std::optional<uint64_t> epoch_;
  vector<size_t> file_order_;
  vector<uint64_t> file_ends_;
  // The rows of the loaded file in order, and the record at which they start.
  vector<size_t> row_order_;
  uint64_t first_record_ = 0;
};

}  // namespace caffe

#endif  // CAFFE_LAYERS_HDF5_DATA_LAYER_HPP_
