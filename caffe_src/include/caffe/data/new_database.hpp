#ifndef CAFFE_DATA_NEW_DATABASE_HPP_
#define CAFFE_DATA_NEW_DATABASE_HPP_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "caffe/base/deferred_signals.hpp"
#include "caffe/util/db.hpp"

namespace caffe {

// A database that is written under another name, and appears whole or not at all. What is
// unfinished is removed after an error, and before SIGINT or SIGTERM ends the process.
class NewDatabase {
 public:
  // `path` must be free, or an empty folder.
  NewDatabase(const std::string& path, const std::string& backend);

  void Put(const std::string& key, const Datum& datum);
  void Publish();

  int64_t size() const { return size_; }

 private:
  struct PartialFolder {
    ~PartialFolder();
    std::filesystem::path path;
  };

  void Commit();

  // In the reverse of the order in which they must end.
  std::string name_;
  std::filesystem::path target_;
  std::shared_ptr<DeferredSignals> signals_;
  PartialFolder partial_;
  std::unique_ptr<db::DB> db_;
  std::unique_ptr<db::Transaction> transaction_;
  int64_t size_ = 0;
  size_t pending_bytes_ = 0;
};

}  // namespace caffe

#endif  // CAFFE_DATA_NEW_DATABASE_HPP_
