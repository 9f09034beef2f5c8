#ifdef USE_LMDB
#include "caffe/data/lmdb_reading.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <cerrno>
#include <memory>

namespace caffe::db {
namespace {

using Environment = std::unique_ptr<MDB_env, decltype(&mdb_env_close)>;

int TryOpening(const string& source, unsigned flags, Environment* environment) {
  MDB_env* created;
  MDB_CHECK(mdb_env_create(&created));
  environment->reset(created);
  int status = mdb_env_open(created, source.c_str(), MDB_RDONLY | MDB_NOTLS | flags, 0664);
  // A reader with our process number, in another container, shows only at the first transaction.
  MDB_txn* transaction;
  if (status == MDB_SUCCESS) status = mdb_txn_begin(created, nullptr, MDB_RDONLY, &transaction);
  if (status == MDB_SUCCESS) mdb_txn_abort(transaction);
  return status;
}

// Returns why the lock is not taken, or 0 once it is.
int TryLocking(const string& source, Environment* environment) {
  struct statvfs disk;
  if (statvfs((source + "/lock.mdb").c_str(), &disk) != 0) return errno;
  if (disk.f_flag & ST_RDONLY) return EROFS;
  // The file is sparse and mapped, so touching it on a full disk would raise SIGBUS.
  if (disk.f_blocks > 0 && disk.f_bavail == 0) return ENOSPC;
  return TryOpening(source, 0, environment);
}

// Reading a mapped page past the end of the file would raise SIGBUS.
void CheckWhole(MDB_env* environment) {
  MDB_envinfo info;
  MDB_stat layout;
  mdb_filehandle_t descriptor;
  struct stat file;
  MDB_CHECK(mdb_env_info(environment, &info));
  MDB_CHECK(mdb_env_stat(environment, &layout));
  MDB_CHECK(mdb_env_get_fd(environment, &descriptor));
  CHECK_EQ(fstat(descriptor, &file), 0);
  CHECK_GE(file.st_size, (info.me_last_pgno + 1) * layout.ms_psize) << "data.mdb is cut short";
}

// A writer reuses a snapshot's pages only after further commits. So what was read before any
// commit showed is right.
class UnlockedCursor : public LMDBCursor {
 public:
  UnlockedCursor(MDB_txn* transaction, MDB_cursor* cursor)
      : LMDBCursor(transaction, cursor),
        environment_(mdb_txn_env(transaction)),
        snapshot_(mdb_txn_id(transaction)) {}

  void SeekToFirst() override {
    CheckUnchanged();
    LMDBCursor::SeekToFirst();
  }
  void SeekToKey(const string& key) override {
    CheckUnchanged();
    LMDBCursor::SeekToKey(key);
  }
  void Next() override {
    CheckUnchanged();
    LMDBCursor::Next();
  }
  string key() override { return Checked(LMDBCursor::key()); }
  string value() override { return Checked(LMDBCursor::value()); }

 private:
  void CheckUnchanged() const {
    MDB_envinfo info;
    MDB_CHECK(mdb_env_info(environment_, &info));
    if (info.me_last_txnid == snapshot_) return;
    const char* path;
    MDB_CHECK(mdb_env_get_path(environment_, &path));
    LOG(FATAL) << path << " was written to while it was being read without a lock: "
               << "read a copy, or wait until it is finished";
  }

  string Checked(string bytes) const {
    CheckUnchanged();
    return bytes;
  }

  MDB_env* environment_;
  size_t snapshot_;
};

}  // namespace

MDB_env* OpenForReading(const string& source) {
  Environment environment(nullptr, mdb_env_close);
  if (const int obstacle = TryLocking(source, &environment)) {
    MDB_CHECK(TryOpening(source, MDB_NOLOCK, &environment));
    // With no lock.mdb, as in published data, no program that locks has the database open.
    LOG_IF(INFO, obstacle != ENOENT)
        << "Reading " << source << " without its lock: " << mdb_strerror(obstacle);
  }
  CheckWhole(environment.get());
  return environment.release();
}

LMDBCursor* NewSafeCursor(MDB_txn* transaction, MDB_cursor* cursor) {
  unsigned flags;
  MDB_CHECK(mdb_env_get_flags(mdb_txn_env(transaction), &flags));
  return flags & MDB_NOLOCK ? new UnlockedCursor(transaction, cursor)
                            : new LMDBCursor(transaction, cursor);
}

}  // namespace caffe::db
#endif  // USE_LMDB
