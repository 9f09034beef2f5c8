#ifndef CAFFE_DATA_EPOCH_CURSOR_HPP_
#define CAFFE_DATA_EPOCH_CURSOR_HPP_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "caffe/util/db.hpp"

namespace caffe::db {

// Reads a database epoch after epoch, in key order or shuffled, from any position.
class EpochCursor {
 public:
  explicit EpochCursor(DB* db);

  // Goes to where `records` calls of Next() lead. With a seed, each epoch has an order of its own
  // that depends only on the seed, the epoch and the record count; that order is a stored format.
  void Seek(uint64_t records, std::optional<uint64_t> shuffle_seed);

  // Past an epoch's last record valid() is false, and SeekToFirst() starts the next epoch.
  void Next();
  void SeekToFirst();
  bool valid() const { return cursor_->valid() && (order_.empty() || index_ < order_.size()); }

  std::string key() const { return cursor_->key(); }
  std::string value() const { return cursor_->value(); }

  // Safe beside a thread that reads.
  size_t size() const { return keys().size(); }

 private:
  // Listed on first need: a plain pass from the start needs no index.
  const std::vector<std::string>& keys() const;
  void Enter(uint64_t epoch, size_t index);

  DB* db_;
  std::unique_ptr<Cursor> cursor_;
  mutable std::mutex keys_mutex_;
  mutable std::vector<std::string> keys_;
  std::optional<uint64_t> shuffle_seed_;
  std::vector<size_t> order_;
  uint64_t epoch_ = 0;
  size_t index_ = 0;
};

}  // namespace caffe::db

#endif  // CAFFE_DATA_EPOCH_CURSOR_HPP_
