#include <gflags/gflags.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "caffe/base/command_line.hpp"
#include "caffe/data/records.hpp"
#include "caffe/util/db.hpp"
#include "caffe/util/io.hpp"

DEFINE_string(backend, "lmdb", "The kind of database: lmdb or leveldb");

namespace caffe {
namespace {

Datum Decoded(const string& record) {
  Datum datum;
  ParseRecord(record, &datum);
#ifdef USE_OPENCV
  DecodeDatumNative(&datum);
#endif
  if (datum.encoded()) LOG(FATAL) << "it is encoded, and this build has no OpenCV";
  return datum;
}

// In double: a float sum stops counting single grey levels after 65,000 images.
void Add(const Datum& datum, vector<double>* sums) {
  sums->resize(size_t(datum.channels()) * datum.height() * datum.width());
  if (!datum.data().empty()) {
    const auto* pixels = reinterpret_cast<const uint8_t*>(datum.data().data());
    std::transform(sums->begin(), sums->end(), pixels, sums->begin(), std::plus<>());
    return;
  }
  for (size_t i = 0; i < sums->size(); ++i) {
    if (!std::isfinite(datum.float_data(i))) LOG(FATAL) << "it holds a value that is not finite";
    (*sums)[i] += datum.float_data(i);
  }
}

BlobProto Mean(const string& source) {
  const ErrorScope database_scope("database", source);
  const std::unique_ptr<db::DB> database(db::GetDB(FLAGS_backend));
  database->Open(source, db::READ);
  Datum first;
  vector<double> sums;
  int64_t count = 0;
  for (std::unique_ptr<db::Cursor> cursor(database->NewCursor()); cursor->valid(); cursor->Next()) {
    const string key = cursor->key();
    const ErrorScope record_scope("record", key);
    const Datum datum = Decoded(cursor->value());
    if (count == 0) first = datum;
    if (RecordSize(datum) != RecordSize(first)) {
      LOG(FATAL) << "its size is " << RecordSize(datum) << ", but the records before it are "
                 << RecordSize(first);
    }
    Add(datum, &sums);
    ++count;
    LOG_IF(INFO, count % 10000 == 0) << "Processed " << count << " records";
  }
  if (count == 0) LOG(FATAL) << "it holds no records";
  LOG(INFO) << "Averaged " << count << " records";

  BlobProto mean;
  mean.set_num(1);
  mean.set_channels(first.channels());
  mean.set_height(first.height());
  mean.set_width(first.width());
  for (double sum : sums) mean.add_data(sum / count);
  return mean;
}

void ReportChannels(const BlobProto& mean) {
  const int area = mean.height() * mean.width();
  for (int channel = 0; channel < mean.channels(); ++channel) {
    const float* plane = mean.data().data() + channel * area;
    LOG(INFO) << "mean_value channel [" << channel
              << "]: " << std::accumulate(plane, plane + area, 0.0) / area;
  }
}

}  // namespace
}  // namespace caffe

int main(int argc, char** argv) {
  const auto arguments =
      caffe::ParseCommandLine(argc, argv, 1, 2,
                              "averages the records of a database.\n"
                              "usage: compute_image_mean [FLAGS] DATABASE [MEAN_FILE]");
  const caffe::BlobProto mean = caffe::Mean(arguments[0]);
  if (arguments.size() == 2) caffe::WriteProtoToBinaryFile(mean, arguments[1]);
  caffe::ReportChannels(mean);
  return 0;
}
