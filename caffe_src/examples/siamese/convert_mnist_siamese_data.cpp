#include <gflags/gflags.h>

#include <random>

#include "caffe/base/command_line.hpp"
#include "caffe/data/mnist_files.hpp"
#include "caffe/data/new_database.hpp"
#include "caffe/util/format.hpp"

DEFINE_string(backend, "leveldb", "The kind of database: lmdb or leveldb");

int main(int argc, char** argv) {
  const auto arguments = caffe::ParseCommandLine(
      argc, argv, 3, 3,
      "stores random pairs of MNIST's images in a new database.\n"
      "usage: convert_mnist_siamese_data [FLAGS] IMAGES LABELS DATABASE\n"
      "A pair is two channels. Its label is 1 if both show the same class, and 0 if not.");
  const caffe::MnistFiles digits(arguments[0], arguments[1]);
  caffe::NewDatabase database(arguments[2], FLAGS_backend);
  std::mt19937_64 generator;  // The same files always give the same pairs.
  for (int i = 0; i < digits.size(); ++i) {
    caffe::Datum pair = digits.Record(generator() % digits.size());
    const caffe::Datum second = digits.Record(generator() % digits.size());
    pair.set_channels(2);
    pair.mutable_data()->append(second.data());
    pair.set_label(pair.label() == second.label());
    database.Put(caffe::format_int(i, 8), pair);
  }
  database.Publish();
  return 0;
}
