#ifndef CAFFE_DATA_RECORD_STREAM_HPP_
#define CAFFE_DATA_RECORD_STREAM_HPP_

#include <cstdint>

#include "caffe/proto/caffe.pb.h"

namespace caffe {

// A data layer's place in its endless sequence of records. In training, the solvers of a team take
// records in turn.
class RecordStream {
 public:
  explicit RecordStream(const LayerParameter& layer);

  // `records` is the number that all solvers together have consumed.
  void Seek(uint64_t seed, uint64_t records);

  // The number of this solver's next record.
  uint64_t Next();

  // What all solvers have consumed once this one has taken `samples` since Seek. Safe beside a
  // thread that calls Next.
  uint64_t RecordsAfter(uint64_t samples) const;

  uint64_t seed() const { return seed_; }
  // Differs between layers, so that two that read one list draw independently. Resumed runs depend
  // on it, so it is a stored format.
  uint64_t layer_seed() const { return seed_ ^ name_hash_ << 32; }

 private:
  uint64_t Solvers() const;

  uint64_t name_hash_;
  bool training_;
  uint64_t seed_ = 0;
  uint64_t start_ = 0;
  uint64_t next_ = 0;
};

}  // namespace caffe

#endif  // CAFFE_DATA_RECORD_STREAM_HPP_
