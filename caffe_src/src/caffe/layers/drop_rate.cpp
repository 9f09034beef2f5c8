#include "caffe/layers/drop_rate.hpp"

#include "caffe/common.hpp"

namespace caffe {

void DropRate::SetUp(const LayerParameter& layer, const char* field, double rate, bool is_given,
                     const std::string* schedule) {
  *this = DropRate();
  layer_name_ = layer.name();
  field_ = field;
  Set(rate);
  if (!is_given) source_ = Source::kDefault;
  if (!schedule) return;
  if (is_given) LOG(FATAL) << field << " and schedule are both given; remove one";
  schedule_ = std::make_shared<DropoutSchedule>(*schedule, "schedule");
  source_ = Source::kOwnSchedule;
}

void DropRate::Set(double rate) {
  if (source_ == Source::kFixedMask) {
    LOG(FATAL) << field_ << " cannot change with fixed_mask: the weights belong to that mask";
  }
  if (!(rate >= 0 && rate < 1)) LOG(FATAL) << field_ << " is " << rate << "; it must be in [0, 1)";
  constant_ = rate;
  schedule_.reset();
  source_ = Source::kOwnRate;
}

void DropRate::Follow(std::shared_ptr<const DropoutSchedule> solver_schedule) {
  schedule_ = std::move(solver_schedule);
  source_ = Source::kSolver;
}

double DropRate::Current() const { return schedule_ ? schedule_->Rate(EpochsDone()) : constant_; }

double DropRate::ForForward() {
  if (!samples_ && source_ != Source::kFixedMask) return 0;
  if (schedule_ && clock_ && Caffe::root_solver()) {
    const int entry = schedule_->EntryIndex(EpochsDone());
    LOG_IF(INFO, entry != logged_entry_)
        << "After " << EpochsDone() << " epochs, layer " << layer_name_
        << " follows dropout schedule entry " << entry + 1 << " \"" << schedule_->EntryText(entry)
        << "\"";
    logged_entry_ = entry;
  }
  return Current();
}

}  // namespace caffe
