#ifndef CAFFE_LAYERS_IMAGE_DATA_LAYER_HPP_
#define CAFFE_LAYERS_IMAGE_DATA_LAYER_HPP_

#include <optional>
#include <vector>

#include "caffe/data/list_file.hpp"
#include "caffe/data/record_stream.hpp"
#include "caffe/layers/base_data_layer.hpp"

namespace caffe {

// Reads the images of a list. Its order, crops and mirrors follow from a seed and a position.
template <typename Dtype>
class ImageDataLayer : public BasePrefetchingDataLayer<Dtype> {
 public:
  explicit ImageDataLayer(const LayerParameter& param)
      : BasePrefetchingDataLayer<Dtype>(param), stream_(param) {}
  ~ImageDataLayer() override { this->StopInternalThread(); }

  void DataLayerSetUp(const vector<Blob<Dtype>*>& bottom, const vector<Blob<Dtype>*>& top) override;

  const char* type() const override { return "ImageData"; }
  int ExactNumBottomBlobs() const override { return 0; }
  int ExactNumTopBlobs() const override { return 2; }

  int64_t SampleCount() const override { return images_.size(); }
  std::optional<uint64_t> RecordsConsumed() const override;
  void Seek(uint64_t seed, uint64_t records) override;
  void Rewind() override;

 protected:
  void load_batch(Batch<Dtype>* batch) override;

 private:
  const ImageDataParameter& options() const { return this->layer_param_.image_data_param(); }
  void Position(uint64_t seed, uint64_t records);
  const LabelledImage& ImageOf(uint64_t record);
  cv::Mat Read(const LabelledImage& image) const;
  vector<int> BatchShape(const cv::Mat& first);

  vector<LabelledImage> images_;
  RecordStream stream_;
  // Where in its order each epoch starts; see rand_skip.
  size_t skipped_ = 0;
  vector<size_t> order_;
  std::optional<uint64_t> epoch_of_order_;
};

}  // namespace caffe

#endif  // CAFFE_LAYERS_IMAGE_DATA_LAYER_HPP_
