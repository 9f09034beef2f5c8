#ifdef USE_OPENCV
#include "caffe/base/image_file.hpp"

#include <climits>
#include <filesystem>
#include <fstream>
#include <opencv2/imgcodecs.hpp>

#include "caffe/base/error.hpp"

namespace caffe {
namespace {

// Follows a JPEG's markers. Segments are stepped over, since a thumbnail inside one has an end
// marker of its own; other data may follow the image's.
bool ReachesEndOfImage(const std::string& jpeg) {
  constexpr unsigned char kEndOfImage = 0xD9;
  const auto byte = [&](size_t at) { return static_cast<unsigned char>(jpeg[at]); };
  for (size_t at = 2; (at = jpeg.find('\xFF', at)) < jpeg.size() - 1;) {
    const unsigned char marker = byte(++at);
    if (marker == kEndOfImage) return true;
    // A stuffed zero, padding, a restart or the start of an image: none has a length.
    if (marker <= 1 || marker == 0xFF || (marker >= 0xD0 && marker <= 0xD8)) continue;
    if (at + 2 >= jpeg.size()) break;
    at += 1 + (byte(at + 1) << 8 | byte(at + 2));
  }
  return false;
}

}  // namespace

cv::Mat DecodeImage(const std::string& bytes, int flags) {
  if (bytes.empty()) LOG(FATAL) << "the image is empty";
  if (bytes.compare(0, 3, "\xFF\xD8\xFF") == 0 && !ReachesEndOfImage(bytes)) {
    LOG(FATAL) << "the JPEG is cut short";
  }
  cv::Mat image;
  try {
    image = cv::imdecode(
        cv::_InputArray(reinterpret_cast<const uchar*>(bytes.data()), bytes.size()), flags);
  } catch (const cv::Exception& error) {
    LOG(FATAL) << "OpenCV refuses the image: " << error.err;
  }
  if (image.empty()) LOG(FATAL) << "it is cut short, damaged, or no image that OpenCV reads";
  return image;
}

cv::Mat ReadImage(const std::string& path, int flags) {
  const ErrorScope scope("image", path);
  std::error_code failure;
  const uintmax_t size = std::filesystem::file_size(path, failure);
  if (failure) throw Error(failure.message());
  if (size > INT_MAX) LOG(FATAL) << "it is past the limit of 2 GiB";
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), size)) {
    LOG(FATAL) << "it cannot be read";
  }
  return DecodeImage(bytes, flags);
}

}  // namespace caffe
#endif  // USE_OPENCV
