#include "caffe/data/records.hpp"

#include "caffe/base/error.hpp"

namespace caffe {

void ParseRecord(const std::string& bytes, Datum* datum) {
  if (!datum->ParseFromString(bytes)) LOG(FATAL) << "it is not a Datum";
  if (datum->encoded()) return;
  const size_t values = datum->data().empty() ? datum->float_data_size() : datum->data().size();
  if (values == 0 || values != 1.0 * datum->channels() * datum->height() * datum->width()) {
    LOG(FATAL) << "it holds " << values << " values, but its size is " << RecordSize(*datum);
  }
}

std::string RecordSize(const Datum& datum) {
  return std::to_string(datum.channels()) + " x " + std::to_string(datum.height()) + " x " +
         std::to_string(datum.width());
}

}  // namespace caffe
