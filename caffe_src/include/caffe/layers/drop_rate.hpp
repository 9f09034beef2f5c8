#ifndef CAFFE_LAYERS_DROP_RATE_HPP_
#define CAFFE_LAYERS_DROP_RATE_HPP_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "caffe/layers/dropout_schedule.hpp"
#include "caffe/proto/caffe.pb.h"

namespace caffe {

// How many epochs a solver has done, whenever it is asked.
using EpochClock = std::function<double()>;

// The rate of one layer: a constant, or a schedule read at a solver's clock.
class DropRate {
 public:
  enum class Source { kDefault, kOwnRate, kOwnSchedule, kSolver, kFixedMask };

  // `param` is a DropoutParameter or a PerNodeDropParameter; `field` is the name of its rate.
  template <class Parameter>
  void SetUp(const LayerParameter& layer, const Parameter& param, const char* field, double rate,
             bool is_given) {
    SetUp(layer, field, rate, is_given, param.has_schedule() ? &param.schedule() : nullptr);
    samples_ = layer.phase() == TRAIN || param.sample_at_test();
  }
  // The rate is part of a fixed mask, and can no longer change.
  void Fix() { source_ = Source::kFixedMask; }
  // Replaces any schedule.
  void Set(double rate);
  void Follow(std::shared_ptr<const DropoutSchedule> solver_schedule);
  void SetClock(std::shared_ptr<const EpochClock> clock) { clock_ = std::move(clock); }

  double Current() const;
  // The rate to sample at, 0 where the phase asks for no sampling. Logs each new entry.
  double ForForward();

  Source source() const { return source_; }
  bool is_scheduled() const { return schedule_ != nullptr; }
  const std::string& field() const { return field_; }

 private:
  void SetUp(const LayerParameter& layer, const char* field, double rate, bool is_given,
             const std::string* schedule);
  double EpochsDone() const { return clock_ ? (*clock_)() : 0; }

  std::string layer_name_, field_;
  Source source_ = Source::kDefault;
  double constant_ = 0;
  bool samples_ = false;
  std::shared_ptr<const DropoutSchedule> schedule_;
  std::shared_ptr<const EpochClock> clock_;
  int logged_entry_ = -1;
};

// A second base of the layers that have a rate.
class HasDropRate {
 public:
  DropRate& drop_rate() { return drop_rate_; }

 protected:
  DropRate drop_rate_;
};

// The rate of `layer`, or null.
template <class Layer>
DropRate* DropRateOf(Layer* layer) {
  auto* owner = dynamic_cast<HasDropRate*>(layer);
  return owner ? &owner->drop_rate() : nullptr;
}

}  // namespace caffe

#endif  // CAFFE_LAYERS_DROP_RATE_HPP_
