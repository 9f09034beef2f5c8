#include "caffe/data/record_stream.hpp"

#include <zlib.h>

#include "caffe/common.hpp"

namespace caffe {

RecordStream::RecordStream(const LayerParameter& layer)
    : name_hash_(
          crc32(0, reinterpret_cast<const Bytef*>(layer.name().data()), layer.name().size())),
      training_(layer.phase() == TRAIN) {}

void RecordStream::Seek(uint64_t seed, uint64_t records) {
  seed_ = seed;
  start_ = next_ = records;
}

uint64_t RecordStream::Next() {
  const uint64_t turn = next_;
  next_ += Solvers();
  return turn + (training_ ? Caffe::solver_rank() : 0);
}

uint64_t RecordStream::RecordsAfter(uint64_t samples) const { return start_ + samples * Solvers(); }

uint64_t RecordStream::Solvers() const { return training_ ? Caffe::solver_count() : 1; }

}  // namespace caffe
