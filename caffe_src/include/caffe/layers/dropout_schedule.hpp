#ifndef CAFFE_LAYERS_DROPOUT_SCHEDULE_HPP_
#define CAFFE_LAYERS_DROPOUT_SCHEDULE_HPP_

#include <string>
#include <vector>

namespace caffe {

// A dropout rate by epoch, such as "0*3:0->0.5*2:0.5". Entries are separated by ':'. "v" lasts one
// epoch, "v*n" n epochs, and "a->b*n" moves linearly from a to b. The last value holds for ever.
class DropoutSchedule {
 public:
  // Throws caffe::Error, which names `field` and shows the entry at fault.
  explicit DropoutSchedule(const std::string& text, const std::string& field = "dropout schedule");

  double Rate(double epochs_done) const;
  // The entry in force, counted from 0.
  int EntryIndex(double epochs_done) const;
  const std::string& EntryText(int index) const { return entries_[index].text; }

 private:
  struct Entry {
    std::string text;
    double from, to;
    double start, epochs;
  };
  std::vector<Entry> entries_;
};

}  // namespace caffe

#endif  // CAFFE_LAYERS_DROPOUT_SCHEDULE_HPP_
