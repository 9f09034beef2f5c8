// LMDB's lock only tells writers which pages are being read. It needs a writable lock.mdb, free
// disk space, one host and distinct process numbers, so readers do without it where they can.
#ifndef CAFFE_DATA_LMDB_READING_HPP_
#define CAFFE_DATA_LMDB_READING_HPP_

#include <string>

#include "caffe/util/db_lmdb.hpp"

namespace caffe::db {

// Takes the lock if the database has one and it works. The caller closes the environment.
MDB_env* OpenForReading(const std::string& source);

// Owns both arguments. Without the lock, it fails as soon as anything writes to the database.
LMDBCursor* NewSafeCursor(MDB_txn* transaction, MDB_cursor* cursor);

}  // namespace caffe::db

#endif  // CAFFE_DATA_LMDB_READING_HPP_
