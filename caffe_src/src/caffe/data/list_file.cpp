#include "caffe/data/list_file.hpp"

#include <charconv>
#include <climits>
#include <cmath>
#include <filesystem>

#include "caffe/base/error.hpp"

namespace caffe {
namespace {

using std::string;

constexpr char kBlanks[] = " \t\v\f";
constexpr size_t kMostLineBytes = 1 << 20;
constexpr int kEnd = -1;

string Trimmed(const string& text) {
  const size_t first = text.find_first_not_of(kBlanks);
  if (first == string::npos) return "";
  return text.substr(first, text.find_last_not_of(kBlanks) + 1 - first);
}

string Quoted(const string& text) {
  constexpr size_t kMostBytes = 200;
  return "'" + text.substr(0, kMostBytes) + (text.size() > kMostBytes ? "...'" : "'");
}

}  // namespace

int ListFile::NextByte() {
  if (used_ == block_.size()) {
    block_ = file_.Read(1 << 16);
    used_ = 0;
  }
  return block_.empty() ? kEnd : static_cast<unsigned char>(block_[used_++]);
}

std::optional<string> ListFile::NextLine() {
  for (int byte = NextByte(); byte != kEnd; byte = NextByte()) {
    if (after_return_ && byte == '\n') {
      after_return_ = false;
      continue;
    }
    ++line_number_;
    string line;
    for (; byte != kEnd && byte != '\n' && byte != '\r'; byte = NextByte()) {
      if (byte == 0) Refuse("this is UTF-16, or not text; save the list as UTF-8");
      if (line.size() == kMostLineBytes) Refuse("the line is past the limit of 1 MiB");
      line.push_back(byte);
    }
    after_return_ = byte == '\r';
    // On any line, since lists get concatenated.
    line = Trimmed(line.substr(line.compare(0, 3, "\xEF\xBB\xBF") == 0 ? 3 : 0));
    if (!line.empty()) return line;
  }
  return std::nullopt;
}

void ListFile::Refuse(const string& cause) const {
  throw Error(file_.path() + ":" + std::to_string(line_number_) + ": " + cause);
}

double ListFile::Number(const string& word, const char* what) const {
  const char* const end = word.data() + word.size();
  double value = 0;
  const auto parsed = std::from_chars(word.data() + (word[0] == '+' && word[1] != '-'), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end || !std::isfinite(value)) {
    Refuse(string(what) + " must be a number, not " + Quoted(word));
  }
  return value;
}

int ListFile::Integer(const string& word, const char* what) const {
  const double value = Number(word, what);
  if (value != std::trunc(value) || value < INT_MIN || value > INT_MAX) {
    Refuse(string(what) + " must be a 32-bit integer, not " + Quoted(word));
  }
  return value;
}

std::vector<string> Words(const string& line) {
  std::vector<string> words;
  for (size_t first, end = 0; (first = line.find_first_not_of(kBlanks, end)) != string::npos;) {
    end = line.find_first_of(kBlanks, first);
    words.push_back(line.substr(first, end - first));
  }
  return words;
}

std::vector<string> PathOrWords(const string& line, const string& root) {
  const std::vector<string> words = Words(line);
  std::error_code no_such_file;
  if (words.size() > 1 && std::filesystem::exists(root + line, no_such_file)) return {line};
  return words;
}

std::vector<LabelledImage> ReadImageList(const string& path) {
  ListFile list(path);
  std::vector<LabelledImage> images;
  bool labelled = false;
  while (const auto line = list.NextLine()) {
    const size_t gap = line->find_last_of(kBlanks);
    if (images.empty()) labelled = gap != string::npos;
    if (labelled != (gap != string::npos)) {
      list.Refuse(Quoted(*line) + (labelled ? " has no label" : " has a label or a space") +
                  ", unlike the lines before it");
    }
    const int label = labelled ? list.Integer(line->substr(gap + 1), "the label") : 0;
    images.push_back({Trimmed(line->substr(0, gap)), label});
  }
  if (images.empty()) LOG(FATAL) << path << " lists no images";
  LOG_IF(WARNING, !labelled) << path << " has no labels, so every image gets the label 0";
  return images;
}

std::vector<string> ReadPathList(const string& path) {
  ListFile list(path);
  std::vector<string> paths;
  while (const auto line = list.NextLine()) {
    for (string& word : PathOrWords(*line)) paths.push_back(std::move(word));
  }
  if (paths.empty()) LOG(FATAL) << path << " lists no files";
  return paths;
}

}  // namespace caffe
