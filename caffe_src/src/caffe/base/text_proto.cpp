#include "caffe/base/text_proto.hpp"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/stubs/common.h>
#include <google/protobuf/text_format.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "caffe/base/error.hpp"

namespace caffe {
namespace {

// Far above the largest generated nets, and it stops a read of the wrong file or of a device.
constexpr size_t kMostMegabytes = 256;

struct FirstError : google::protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view message) override {
#else
  void AddError(int line, int column, const std::string& message) override {
#endif
    if (!text.empty()) return;
    text = std::to_string(line + 1) + ":" + std::to_string(column + 1) + ": ";
    text += message;
  }

  std::string text;
};

}  // namespace

void ParseTextProto(const std::string& text, const std::string& origin,
                    google::protobuf::Message* message) {
  const auto starts_with = [&](const char* mark) { return text.rfind(mark, 0) == 0; };
  if (starts_with("\xFF\xFE") || starts_with("\xFE\xFF")) {
    LOG(FATAL) << origin << " is UTF-16; save it as UTF-8";
  }
  if (starts_with("\x1F\x8B")) LOG(FATAL) << origin << " is gzipped; unpack it first";
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  if (!parser.ParseFromString(text.substr(starts_with("\xEF\xBB\xBF") ? 3 : 0), message)) {
    LOG(FATAL) << origin << ":" << error.text;
  }
  if (message->ByteSizeLong() == 0) LOG(FATAL) << origin << " is empty";
}

void ReadTextProto(const std::string& path, google::protobuf::Message* message) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (char block[1 << 16]; file.read(block, sizeof block), file.gcount() > 0;) {
    text.append(block, file.gcount());
    if (text.size() > kMostMegabytes << 20) {
      LOG(FATAL) << path << " is past the limit of " << kMostMegabytes << " MiB for a prototxt";
    }
  }
  if (!file.eof()) LOG(FATAL) << "cannot read " << path << ": " << std::strerror(errno);
  ParseTextProto(text, path, message);
}

}  // namespace caffe
