#include "caffe/data/epoch_cursor.hpp"

#include <utility>

#include "caffe/data/shuffled_order.hpp"

namespace caffe::db {

EpochCursor::EpochCursor(DB* db) : db_(db), cursor_(db->NewCursor()) {
  if (!cursor_->valid()) LOG(FATAL) << "the database holds no records";
}

void EpochCursor::Seek(uint64_t records, std::optional<uint64_t> shuffle_seed) {
  shuffle_seed_ = shuffle_seed;
  if (records == 0) return Enter(0, 0);
  Enter(records / size(), records % size());
}

void EpochCursor::Next() {
  ++index_;
  if (order_.empty()) {
    cursor_->Next();
  } else if (index_ < order_.size()) {
    cursor_->SeekToKey(keys()[order_[index_]]);
  }
}

void EpochCursor::SeekToFirst() { Enter(epoch_ + 1, 0); }

void EpochCursor::Enter(uint64_t epoch, size_t index) {
  epoch_ = epoch;
  index_ = index;
  order_ = shuffle_seed_ ? ShuffledOrder(size(), *shuffle_seed_, epoch) : std::vector<size_t>();
  const size_t record = order_.empty() ? index : order_[index];
  if (record == 0) {
    cursor_->SeekToFirst();
  } else {
    cursor_->SeekToKey(keys()[record]);
  }
}

const std::vector<std::string>& EpochCursor::keys() const {
  const std::lock_guard<std::mutex> lock(keys_mutex_);
  if (keys_.empty()) {
    std::vector<std::string> keys;
    for (std::unique_ptr<Cursor> scan(db_->NewCursor()); scan->valid(); scan->Next()) {
      keys.push_back(scan->key());
    }
    keys_ = std::move(keys);
  }
  return keys_;
}

}  // namespace caffe::db
