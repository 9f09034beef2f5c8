#ifndef CAFFE_BASE_IMAGE_FILE_HPP_
#define CAFFE_BASE_IMAGE_FILE_HPP_

#include <string>

namespace cv {
class Mat;
}

namespace caffe {

// As cv::imdecode and cv::imread, but an image that is missing, unreadable or cut short is an
// error. OpenCV itself fills the rest of a cut JPEG with grey.
cv::Mat DecodeImage(const std::string& bytes, int flags);
cv::Mat ReadImage(const std::string& path, int flags);

}  // namespace caffe

#endif  // CAFFE_BASE_IMAGE_FILE_HPP_
