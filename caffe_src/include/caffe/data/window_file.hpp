#ifndef CAFFE_DATA_WINDOW_FILE_HPP_
#define CAFFE_DATA_WINDOW_FILE_HPP_

#include <string>
#include <vector>

namespace caffe {

struct WindowedImage {
  struct Window {
    int label;
    float overlap;
    int x1, y1, x2, y2;
  };

  std::string path;
  int channels, height, width;
  std::vector<Window> windows;
};

// WindowData's source. The paths that come back start with `root`. All images have one channel,
// or all have three.
std::vector<WindowedImage> ReadWindowFile(const std::string& path, const std::string& root);

}  // namespace caffe

#endif  // CAFFE_DATA_WINDOW_FILE_HPP_
