#ifndef CAFFE_DATA_INPUT_FILE_HPP_
#define CAFFE_DATA_INPUT_FILE_HPP_

#include <cstddef>
#include <string>

struct gzFile_s;

namespace caffe {

// A file that is read from start to end, and unpacked if it is gzipped.
class InputFile {
 public:
  explicit InputFile(const std::string& path);
  InputFile(const InputFile&) = delete;
  ~InputFile();

  // Fewer bytes only at the end of the file. Memory follows what is there, not `count`.
  std::string Read(size_t count);

  const std::string& path() const { return path_; }

 private:
  std::string path_;
  gzFile_s* file_;
};

}  // namespace caffe

#endif  // CAFFE_DATA_INPUT_FILE_HPP_
