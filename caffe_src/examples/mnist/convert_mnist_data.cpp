#include <gflags/gflags.h>

#include "caffe/base/command_line.hpp"
#include "caffe/data/mnist_files.hpp"
#include "caffe/data/new_database.hpp"
#include "caffe/util/format.hpp"

DEFINE_string(backend, "lmdb", "The kind of database: lmdb or leveldb");

int main(int argc, char** argv) {
  const auto arguments =
      caffe::ParseCommandLine(argc, argv, 3, 3,
                              "stores MNIST's files, gzipped or not, in a new database.\n"
                              "usage: convert_mnist_data [FLAGS] IMAGES LABELS DATABASE");
  const caffe::MnistFiles digits(arguments[0], arguments[1]);
  caffe::NewDatabase database(arguments[2], FLAGS_backend);
  for (int i = 0; i < digits.size(); ++i) database.Put(caffe::format_int(i, 8), digits.Record(i));
  database.Publish();
  return 0;
}
