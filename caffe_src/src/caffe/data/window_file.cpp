#include "caffe/data/window_file.hpp"

#include "caffe/base/error.hpp"
#include "caffe/data/list_file.hpp"

namespace caffe {
namespace {

using std::string;

// The format is a sequence of words, on lines of any length.
class Fields {
 public:
  explicit Fields(const string& path) : list_(path) {}

  // With a root, the next field is a path.
  bool More(const string* root = nullptr) {
    if (used_ < words_.size()) return true;
    const auto line = list_.NextLine();
    if (!line) return false;
    words_ = root ? PathOrWords(*line, *root) : Words(*line);
    used_ = 0;
    return true;
  }

  string Word(const char* what, const string* root = nullptr) {
    if (!More(root)) Refuse(string("the file ends before ") + what);
    return words_[used_++];
  }

  double Number(const char* what) { return list_.Number(Word(what), what); }
  int Integer(const char* what) { return list_.Integer(Word(what), what); }
  [[noreturn]] void Refuse(const string& cause) const { list_.Refuse(cause); }

 private:
  ListFile list_;
  std::vector<string> words_;
  size_t used_ = 0;
};

WindowedImage::Window ReadWindow(Fields& fields) {
  const WindowedImage::Window window{fields.Integer("a window's label"),
                                     static_cast<float>(fields.Number("a window's overlap")),
                                     fields.Integer("x1"),
                                     fields.Integer("y1"),
                                     fields.Integer("x2"),
                                     fields.Integer("y2")};
  if (window.x2 < window.x1 || window.y2 < window.y1) {
    fields.Refuse("a window needs x1 <= x2 and y1 <= y2");
  }
  return window;
}

}  // namespace

std::vector<WindowedImage> ReadWindowFile(const string& path, const string& root) {
  Fields fields(path);
  std::vector<WindowedImage> images;
  while (fields.More()) {
    if (fields.Word("an image") != "#") fields.Refuse("an image must start with '# INDEX'");
    fields.Integer("the image's index");
    WindowedImage& image = images.emplace_back();
    image.path = root + fields.Word("the image's path", &root);
    image.channels = fields.Integer("the number of channels");
    if ((image.channels != 1 && image.channels != 3) || image.channels != images[0].channels) {
      fields.Refuse("all images must have 1 channel, or all 3");
    }
    image.height = fields.Integer("the height");
    image.width = fields.Integer("the width");
    const int windows = fields.Integer("the number of windows");
    if (windows < 0) fields.Refuse("the number of windows is negative");
    for (int i = 0; i < windows; ++i) image.windows.push_back(ReadWindow(fields));
  }
  if (images.empty()) LOG(FATAL) << path << " lists no images";
  return images;
}

}  // namespace caffe
