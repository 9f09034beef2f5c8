#ifndef CAFFE_DATA_MNIST_FILES_HPP_
#define CAFFE_DATA_MNIST_FILES_HPP_

#include <string>

#include "caffe/proto/caffe.pb.h"

namespace caffe {

// A pair of IDX files of images and labels, gzipped or not, that are whole and belong together.
class MnistFiles {
 public:
  MnistFiles(const std::string& images, const std::string& labels);

  int size() const { return labels_.size(); }
  Datum Record(int index) const;

 private:
  int height_, width_;
  std::string pixels_, labels_;
};

}  // namespace caffe

#endif  // CAFFE_DATA_MNIST_FILES_HPP_
