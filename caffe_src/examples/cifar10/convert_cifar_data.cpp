#include "caffe/base/command_line.hpp"
#include "caffe/data/input_file.hpp"
#include "caffe/data/new_database.hpp"
#include "caffe/util/format.hpp"

namespace caffe {
namespace {

constexpr int kSide = 32;
constexpr int kClasses = 10;
constexpr size_t kRecordBytes = 1 + 3 * kSide * kSide;
constexpr int kMostRecords = 10000;

// Returns the number of records.
int AddBatch(const string& path, NewDatabase* database) {
  InputFile file(path);
  Datum datum;
  datum.set_channels(3);
  datum.set_height(kSide);
  datum.set_width(kSide);
  int count = 0;
  for (string record; !(record = file.Read(kRecordBytes)).empty(); ++count) {
    if (record.size() < kRecordBytes) LOG(FATAL) << path << " is cut short";
    datum.set_label(static_cast<unsigned char>(record[0]));
    if (datum.label() >= kClasses || count == kMostRecords) {
      LOG(FATAL) << path << " is not a batch of CIFAR-10's binary version";
    }
    datum.set_data(record.substr(1));
    database->Put(format_int(database->size(), 5), datum);
  }
  if (count == 0) LOG(FATAL) << path << " is empty";
  return count;
}

void Convert(const string& input, const string& output, const string& backend) {
  NewDatabase train(output + "/cifar10_train_" + backend, backend);
  NewDatabase test(output + "/cifar10_test_" + backend, backend);
  const string test_path = input + "/test_batch.bin";
  const int test_count = AddBatch(test_path, &test);
  for (int batch = 1; batch <= 5; ++batch) {
    const string path = input + "/data_batch_" + std::to_string(batch) + ".bin";
    // All six batches are equally long, which shows a cut between two records.
    if (const int count = AddBatch(path, &train); count != test_count) {
      LOG(FATAL) << (count < test_count ? path : test_path) << " is cut short";
    }
  }
  train.Publish();
  test.Publish();
}

}  // namespace
}  // namespace caffe

int main(int argc, char** argv) {
  const auto arguments =
      caffe::ParseCommandLine(argc, argv, 3, 3,
                              "stores CIFAR-10's binary batches in two new databases.\n"
                              "usage: convert_cifar_data INPUT_FOLDER OUTPUT_FOLDER lmdb|leveldb");
  caffe::Convert(arguments[0], arguments[1], arguments[2]);
  return 0;
}
