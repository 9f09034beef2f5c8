#ifndef CAFFE_DATA_RECORDS_HPP_
#define CAFFE_DATA_RECORDS_HPP_

#include <string>

#include "caffe/proto/caffe.pb.h"

namespace caffe {

// Refuses bytes that are no Datum, or one that holds other than channels x height x width values.
void ParseRecord(const std::string& bytes, Datum* datum);

// "channels x height x width"
std::string RecordSize(const Datum& datum);

}  // namespace caffe

#endif  // CAFFE_DATA_RECORDS_HPP_
