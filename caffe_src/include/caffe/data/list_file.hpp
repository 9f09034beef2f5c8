#ifndef CAFFE_DATA_LIST_FILE_HPP_
#define CAFFE_DATA_LIST_FILE_HPP_

#include <optional>
#include <string>
#include <vector>

#include "caffe/data/input_file.hpp"

namespace caffe {

// The lines of a text file, however it was saved: with any line ending, a byte order mark, blank
// lines, or spaces and tabs around the text.
class ListFile {
 public:
  explicit ListFile(const std::string& path) : file_(path) {}

  // The next line that is not blank, trimmed; nothing at the end.
  std::optional<std::string> NextLine();

  // Throws an error that starts with "PATH:LINE", for the line that was last returned.
  [[noreturn]] void Refuse(const std::string& cause) const;

  // Both refuse other text; `what` names the field. "3.0" counts as an integer.
  double Number(const std::string& word, const char* what) const;
  int Integer(const std::string& word, const char* what) const;

 private:
  int NextByte();

  InputFile file_;
  std::string block_;
  size_t used_ = 0;
  size_t line_number_ = 0;
  bool after_return_ = false;
};

// Splits at runs of spaces and tabs.
std::vector<std::string> Words(const std::string& line);

// Words(line), unless `root + line` is a file whose name has spaces.
std::vector<std::string> PathOrWords(const std::string& line, const std::string& root = "");

struct LabelledImage {
  std::string path;
  int label;
};

// Lines of "PATH LABEL". If no line has a label, each gets 0.
std::vector<LabelledImage> ReadImageList(const std::string& path);

std::vector<std::string> ReadPathList(const std::string& path);

}  // namespace caffe

#endif  // CAFFE_DATA_LIST_FILE_HPP_
