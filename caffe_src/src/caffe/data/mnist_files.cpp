#include "caffe/data/mnist_files.hpp"

#include <climits>
#include <vector>

#include "caffe/base/error.hpp"
#include "caffe/data/input_file.hpp"

namespace caffe {
namespace {

// Reads an IDX array of unsigned bytes, and returns its shape.
std::vector<int> ReadIdx(const std::string& path, char axes, const char* content,
                         std::string* values) {
  InputFile file(path);
  if (file.Read(4) != std::string{0, 0, 8, axes}) {
    LOG(FATAL) << path << " is not an IDX file of " << content;
  }
  std::vector<int> shape;
  size_t count = 1;
  while (shape.size() < size_t(axes)) {
    const std::string big_endian = file.Read(4);
    if (big_endian.size() < 4) LOG(FATAL) << path << " is cut short";
    size_t size = 0;
    for (unsigned char byte : big_endian) size = size << 8 | byte;
    if (size == 0 || size > INT_MAX || __builtin_mul_overflow(count, size, &count)) {
      LOG(FATAL) << path << " has an axis of size " << size;
    }
    shape.push_back(size);
  }
  *values = file.Read(count);
  if (values->size() < count) LOG(FATAL) << path << " is cut short";
  if (!file.Read(1).empty()) LOG(FATAL) << path << " is longer than its header says";
  return shape;
}

}  // namespace

MnistFiles::MnistFiles(const std::string& images, const std::string& labels) {
  const std::vector<int> shape = ReadIdx(images, 3, "images", &pixels_);
  ReadIdx(labels, 1, "labels", &labels_);
  if (shape[0] != size()) {
    LOG(FATAL) << images << " has " << shape[0] << " images, but " << labels << " has " << size()
               << " labels";
  }
  height_ = shape[1];
  width_ = shape[2];
}

Datum MnistFiles::Record(int index) const {
  const size_t area = size_t(height_) * width_;
  Datum datum;
  datum.set_channels(1);
  datum.set_height(height_);
  datum.set_width(width_);
  datum.set_data(pixels_.substr(index * area, area));
  datum.set_label(static_cast<unsigned char>(labels_[index]));
  return datum;
}

}  // namespace caffe
