#include "caffe/data/new_database.hpp"

#include <unistd.h>

namespace caffe {
namespace {

namespace fs = std::filesystem;

// One for all databases, so that the signal strikes after the last has been removed.
std::shared_ptr<DeferredSignals> SharedSignals() {
  static std::weak_ptr<DeferredSignals> current;
  auto signals = current.lock();
  if (!signals) current = signals = std::make_shared<DeferredSignals>(vector<int>{SIGINT, SIGTERM});
  return signals;
}

}  // namespace

NewDatabase::PartialFolder::~PartialFolder() {
  std::error_code ignored;
  if (!path.empty()) fs::remove_all(path, ignored);
}

NewDatabase::NewDatabase(const std::string& path, const std::string& backend)
    : name_(path), signals_(SharedSignals()) {
  const ErrorScope scope("database", name_);
  if (path.empty()) LOG(FATAL) << "it needs a name";
  target_ = fs::weakly_canonical(fs::absolute(path));
  if (!target_.has_filename()) target_ = target_.parent_path();
  if (fs::exists(target_) && !(fs::is_directory(target_) && fs::is_empty(target_))) {
    LOG(FATAL) << "it exists; remove it, or give another name";
  }
  db_.reset(db::GetDB(backend));
  fs::create_directories(target_.parent_path());
  const fs::path partial = target_.string() + ".partial-" + std::to_string(getpid());
  if (fs::exists(partial)) LOG(FATAL) << "it is already being written, as " << partial.string();
  partial_.path = partial;
  db_->Open(partial, db::NEW);
  transaction_.reset(db_->NewTransaction());
}

void NewDatabase::Put(const std::string& key, const Datum& datum) {
  constexpr size_t kCommitBytes = 32 << 20;
  constexpr int kRecordsPerReport = 10000;
  const ErrorScope scope("database", name_);
  if (signals_->received()) throw Error("interrupted");
  std::string bytes;
  if (!datum.SerializeToString(&bytes)) LOG(FATAL) << key << " is past protobuf's limit of 2 GiB";
  transaction_->Put(key, bytes);
  pending_bytes_ += key.size() + bytes.size();
  if (pending_bytes_ >= kCommitBytes) Commit();
  ++size_;
  LOG_IF(INFO, size_ % kRecordsPerReport == 0) << "Processed " << size_ << " records for " << name_;
}

void NewDatabase::Commit() {
  transaction_->Commit();
  transaction_.reset(db_->NewTransaction());
  pending_bytes_ = 0;
}

void NewDatabase::Publish() {
  const ErrorScope scope("database", name_);
  Commit();
  transaction_.reset();
  db_->Close();
  // Opening moves LevelDB's records from its log, where a cut would not show, into synced tables.
  db_->Open(partial_.path, db::READ);
  db_.reset();
  if (signals_->received()) throw Error("interrupted");
  fs::rename(partial_.path, target_);
  LOG(INFO) << "Wrote " << size_ << " records to " << name_;
}

}  // namespace caffe
