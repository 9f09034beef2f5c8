#include <strings.h>

#include <charconv>
#include <list>

#include "caffe/base/command_line.hpp"
#include "caffe/data/new_database.hpp"
#include "caffe/net.hpp"
#include "caffe/util/format.hpp"

namespace caffe {
namespace {

int Integer(const string& word, const char* name, int least) {
  int value = 0;
  const auto parsed = std::from_chars(word.data(), word.data() + word.size(), value);
  if (parsed.ec != std::errc() || *parsed.ptr || value < least) {
    LOG(FATAL) << name << " must be an integer from " << least << " up, not '" << word << "'";
  }
  return value;
}

vector<string> Names(const string& list) {
  vector<string> names;
  std::istringstream stream(list + ",");
  for (string name; std::getline(stream, name, ',');) names.push_back(name);
  return names;
}

void ChooseDevice(const string& mode, const string& device) {
  if (strcasecmp(mode.c_str(), "GPU") == 0) {
    Caffe::SetDevice(Integer(device, "DEVICE", 0));
    Caffe::set_mode(Caffe::GPU);
  } else if (strcasecmp(mode.c_str(), "CPU") != 0) {
    LOG(FATAL) << "the mode must be CPU or GPU, not '" << mode << "'";
  }
}

// Stores a record for each sample of the blob.
void Store(const Blob<float>& blob, NewDatabase* database) {
  Datum datum;
  datum.set_channels(blob.channels());
  datum.set_height(blob.height());
  datum.set_width(blob.width());
  for (int sample = 0; sample < blob.num(); ++sample) {
    const float* values = blob.cpu_data() + blob.offset(sample);
    datum.clear_float_data();
    datum.mutable_float_data()->Add(values, values + blob.count() / blob.num());
    database->Put(format_int(database->size(), 10), datum);
  }
}

void Extract(const string& weights, const string& model, const vector<string>& blobs,
             const vector<string>& outputs, int batches, const string& backend) {
  if (blobs.size() != outputs.size()) {
    LOG(FATAL) << "each blob needs a database, but there are " << blobs.size() << " and "
               << outputs.size();
  }
  Net<float> net(model, TEST);
  net.CopyTrainedLayersFrom(weights);
  for (const string& name : blobs) {
    if (!net.has_blob(name)) LOG(FATAL) << model << " has no blob '" << name << "' in phase TEST";
  }
  std::list<NewDatabase> databases;
  for (const string& output : outputs) databases.emplace_back(output, backend);
  for (int batch = 0; batch < batches; ++batch) {
    net.Forward();
    auto database = databases.begin();
    for (const string& name : blobs) {
      const ErrorScope scope("blob", name);
      Store(*net.blob_by_name(name), &*database++);
    }
  }
  for (NewDatabase& database : databases) database.Publish();
}

}  // namespace
}  // namespace caffe

int main(int argc, char** argv) {
  auto arguments = caffe::ParseCommandLine(
      argc, argv, 6, 8,
      "runs a trained net on its data, and stores blobs in new databases.\n"
      "usage: extract_features WEIGHTS NET BLOB[,BLOB...] DATABASE[,DATABASE...] BATCHES\n"
      "                        lmdb|leveldb [CPU|GPU [DEVICE]]");
  caffe::ChooseDevice(arguments.size() > 6 ? arguments[6] : "CPU",
                      arguments.size() > 7 ? arguments[7] : "0");
  caffe::Extract(arguments[0], arguments[1], caffe::Names(arguments[2]), caffe::Names(arguments[3]),
                 caffe::Integer(arguments[4], "BATCHES", 1), arguments[5]);
  return 0;
}
