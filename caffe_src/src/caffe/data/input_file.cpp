#include "caffe/data/input_file.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "caffe/base/error.hpp"

namespace caffe {

InputFile::InputFile(const std::string& path) : path_(path), file_(gzopen(path.c_str(), "rbe")) {
  const int cause = errno;
  if (!file_) LOG(FATAL) << "cannot read " << path << ": " << std::strerror(cause);
}

InputFile::~InputFile() { gzclose(file_); }

std::string InputFile::Read(size_t count) {
  constexpr size_t kBlockBytes = 1 << 20;
  std::string bytes;
  while (bytes.size() < count) {
    const size_t before = bytes.size();
    const int wanted = std::min(kBlockBytes, count - before);
    bytes.resize(before + wanted);
    const int found = gzread(file_, &bytes[before], wanted);
    int status;
    const char* path_and_cause = gzerror(file_, &status);
    if (status != Z_OK) LOG(FATAL) << "cannot read " << path_and_cause;
    bytes.resize(before + found);
    if (found < wanted) break;
  }
  return bytes;
}

}  // namespace caffe
