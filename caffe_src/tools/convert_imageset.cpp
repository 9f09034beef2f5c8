#include <gflags/gflags.h>

#include <filesystem>
#include <optional>

#include "caffe/base/command_line.hpp"
#include "caffe/data/list_file.hpp"
#include "caffe/data/new_database.hpp"
#include "caffe/data/records.hpp"
#include "caffe/util/io.hpp"
#include "caffe/util/rng.hpp"

DEFINE_string(backend, "lmdb", "The kind of database: lmdb or leveldb");
DEFINE_bool(check_size, false, "Refuse images that differ in size");
DEFINE_string(encode_type, "", "Store the images in this format, such as png or jpg");
DEFINE_bool(encoded, false, "Store each image in the format that its name ends with");
DEFINE_bool(gray, false, "Store one channel instead of three");
DEFINE_int32(resize_height, 0, "Resize to this height; needs -resize_width");
DEFINE_int32(resize_width, 0, "Resize to this width; needs -resize_height");
DEFINE_bool(shuffle, false, "Store the images in a random order");

#ifdef USE_OPENCV
#include <opencv2/imgcodecs.hpp>

namespace caffe {
namespace {

// Empty for raw pixels.
string Encoding(const string& path) {
  if (!FLAGS_encoded && FLAGS_encode_type.empty()) return "";
  const string suffix = FLAGS_encode_type.empty() ? std::filesystem::path(path).extension().string()
                                                  : "." + FLAGS_encode_type;
  if (!cv::haveImageWriter(suffix)) {
    LOG(FATAL) << "cannot encode " << path << " as '" << suffix
               << "'; give -encode_type=png or jpg";
  }
  return suffix.substr(1);
}

string DecodedSize(Datum datum) {
  DecodeDatumNative(&datum);
  return RecordSize(datum);
}

void Convert(const string& root, const string& list, const string& output) {
  constexpr size_t kMostKeyBytes = 511;  // LMDB's limit.
  if ((FLAGS_resize_height || FLAGS_resize_width) &&
      (FLAGS_resize_height <= 0 || FLAGS_resize_width <= 0)) {
    LOG(FATAL) << "-resize_height and -resize_width must both be positive";
  }
  vector<LabelledImage> images = ReadImageList(list);
  LOG(INFO) << "A total of " << images.size() << " images.";
  if (FLAGS_shuffle) shuffle(images.begin(), images.end());

  NewDatabase database(output, FLAGS_backend);
  std::optional<string> first_size;
  for (const LabelledImage& image : images) {
    const string path = root + image.path;
    Datum datum;
    CHECK(ReadImageToDatum(path, image.label, FLAGS_resize_height, FLAGS_resize_width, !FLAGS_gray,
                           Encoding(path), &datum))
        << "cannot read " << path;
    if (FLAGS_check_size) {
      const string size = DecodedSize(datum);
      if (!first_size) first_size = size;
      if (size != first_size) {
        LOG(FATAL) << path << " is " << size << ", but the images before it are " << *first_size;
      }
    }
    const string key = format_int(database.size(), 8) + "_" + image.path;
    database.Put(key.substr(0, kMostKeyBytes), datum);
  }
  database.Publish();
}

}  // namespace
}  // namespace caffe
#endif  // USE_OPENCV

int main(int argc, char** argv) {
  const auto arguments = caffe::ParseCommandLine(
      argc, argv, 3, 3,
      "stores the images of a list in a new database.\n"
      "usage: convert_imageset [FLAGS] ROOT/ LIST DATABASE\n"
      "Each line of LIST is a path, which is appended to ROOT/, and an integer label.");
#ifdef USE_OPENCV
  caffe::Convert(arguments[0], arguments[1], arguments[2]);
#else
  LOG(FATAL) << "this build has no OpenCV";
#endif
  return 0;
}
