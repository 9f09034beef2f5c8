#ifdef USE_OPENCV
#include "caffe/layers/image_data_layer.hpp"

#include <opencv2/core.hpp>
#include <random>

#include "caffe/base/seeding.hpp"
#include "caffe/data/shuffled_order.hpp"
#include "caffe/util/io.hpp"

namespace caffe {

template <typename Dtype>
void ImageDataLayer<Dtype>::DataLayerSetUp(const vector<Blob<Dtype>*>&,
                                           const vector<Blob<Dtype>*>& top) {
  if ((options().new_height() == 0) != (options().new_width() == 0)) {
    LOG(FATAL) << "image_data_param needs both new_height and new_width, or neither";
  }
  if (options().batch_size() == 0) LOG(FATAL) << "image_data_param.batch_size must be at least 1";
  images_ = ReadImageList(options().source());
  LOG_IF(INFO, Caffe::root_solver()) << "A total of " << images_.size() << " images.";
  Position(PeekSeed(), 0);
  // Stock Caffe draws here, and the same random_seed must give the same initial weights.
  if (options().shuffle()) caffe_rng_rand();
  if (options().rand_skip()) caffe_rng_rand();

  const cv::Mat first = Read(images_[0]);
  const ErrorScope scope("image", images_[0].path);
  const vector<int> shape = BatchShape(first);
  top[0]->Reshape(shape);
  top[1]->Reshape(vector<int>{shape[0]});
  for (const auto& batch : this->prefetch_) {
    batch->data_.ReshapeLike(*top[0]);
    batch->label_.ReshapeLike(*top[1]);
  }
}

template <typename Dtype>
std::optional<uint64_t> ImageDataLayer<Dtype>::RecordsConsumed() const {
  return stream_.RecordsAfter(this->batches_consumed_ * options().batch_size());
}

template <typename Dtype>
void ImageDataLayer<Dtype>::Seek(uint64_t seed, uint64_t records) {
  this->DiscardPrefetched();
  Position(seed, records);
  this->StartInternalThread();
}

template <typename Dtype>
void ImageDataLayer<Dtype>::Rewind() {
  this->DiscardPrefetched();
  Position(stream_.seed(), 0);
  skipped_ = 0;
  this->StartInternalThread();
}

template <typename Dtype>
void ImageDataLayer<Dtype>::Position(uint64_t seed, uint64_t records) {
  stream_.Seek(seed, records);
  skipped_ = std::mt19937_64(stream_.layer_seed())() % std::max(options().rand_skip(), 1u);
  epoch_of_order_.reset();
}

template <typename Dtype>
const LabelledImage& ImageDataLayer<Dtype>::ImageOf(uint64_t record) {
  const size_t place = (record + skipped_) % images_.size();
  if (!options().shuffle()) return images_[place];
  if (const uint64_t epoch = record / images_.size(); epoch != epoch_of_order_) {
    order_ = ShuffledOrder(images_.size(), stream_.layer_seed(), epoch);
    epoch_of_order_ = epoch;
  }
  return images_[order_[place]];
}

template <typename Dtype>
cv::Mat ImageDataLayer<Dtype>::Read(const LabelledImage& image) const {
  return ReadImageToCVMat(options().root_folder() + image.path, options().new_height(),
                          options().new_width(), options().is_color());
}

// Each batch takes the size of its first image, so batches of one may differ.
template <typename Dtype>
vector<int> ImageDataLayer<Dtype>::BatchShape(const cv::Mat& first) {
  vector<int> shape = this->data_transformer_->InferBlobShape(first);
  this->transformed_data_.Reshape(shape);
  shape[0] = options().batch_size();
  return shape;
}

template <typename Dtype>
void ImageDataLayer<Dtype>::load_batch(Batch<Dtype>* batch) {
  DataTransformer<Dtype>& transformer = *this->data_transformer_;
  for (int item = 0; item < batch->label_.count(); ++item) {
    const uint64_t record = stream_.Next();
    const LabelledImage& image = ImageOf(record);
    const cv::Mat pixels = Read(image);
    const ErrorScope scope("image", image.path);
    if (item == 0) {
      SeedHostGenerator("images", {stream_.layer_seed(), record});
      transformer.InitRand();
      batch->data_.Reshape(BatchShape(pixels));
    } else if (transformer.InferBlobShape(pixels) != this->transformed_data_.shape()) {
      LOG(FATAL) << "its size is " << pixels.rows << " x " << pixels.cols << ", unlike that of the "
                 << "images before it in the batch; give new_height and new_width";
    }
    this->transformed_data_.set_cpu_data(batch->data_.mutable_cpu_data() +
                                         batch->data_.offset(item));
    transformer.Transform(pixels, &this->transformed_data_);
    batch->label_.mutable_cpu_data()[item] = image.label;
  }
}

INSTANTIATE_CLASS(ImageDataLayer);
REGISTER_PREFETCHING_LAYER(ImageData);

}  // namespace caffe
#endif  // USE_OPENCV
