#include "caffe/solver/dropout.hpp"

#include <boost/algorithm/string/join.hpp>
#include <memory>

#include "caffe/layers/drop_rate.hpp"

namespace caffe {
namespace {

struct LayerRate {
  string layer;
  DropRate* rate;
};

template <typename Dtype>
vector<LayerRate> RatesOf(const Net<Dtype>& net) {
  vector<LayerRate> rates;
  for (const auto& layer : net.layers()) {
    if (DropRate* rate = DropRateOf(layer.get()))
      rates.push_back({layer->layer_param().name(), rate});
  }
  return rates;
}

string FieldToRemove(const DropRate& rate) {
  if (rate.source() == DropRate::Source::kOwnSchedule) return "schedule";
  return rate.source() == DropRate::Source::kFixedMask ? "fixed_mask" : rate.field();
}

void ReportFollowers(const vector<LayerRate>& train_rates) {
  vector<string> followers, obstacles;
  for (const auto& [layer, rate] : train_rates) {
    if (rate->source() == DropRate::Source::kSolver) {
      followers.push_back(layer);
    } else {
      obstacles.push_back(FieldToRemove(*rate) + " from layer " + layer);
    }
  }
  if (train_rates.empty()) {
    LOG(FATAL) << "dropout_rate governs no layer: the train net has no Dropout or PerNodeDrop "
                  "layer; remove dropout_rate from the solver";
  }
  if (followers.empty()) {
    LOG(FATAL) << "dropout_rate governs no layer: remove " << boost::join(obstacles, ", or ")
               << ", or dropout_rate from the solver";
  }
  LOG_IF(INFO, Caffe::root_solver())
      << "Layers that follow the solver's dropout_rate: " << boost::join(followers, ", ");
}

template <typename Dtype>
double EpochSize(const SolverParameter& param, const Net<Dtype>& net) {
  if (param.has_epoch_size()) return param.epoch_size();
  for (const auto& layer : net.layers()) {
    if (const int64_t records = layer->SampleCount()) return records;
  }
  LOG(FATAL) << "a dropout schedule needs epoch_size in the solver: the train net has no Data "
                "layer whose records could be counted";
  return 0;
}

}  // namespace

template <typename Dtype>
shared_ptr<void> StartDropoutSchedules(Solver<Dtype>* solver, const int* iteration) {
  const SolverParameter& param = solver->param();
  if (param.has_epoch_size() && param.epoch_size() == 0) {
    LOG(FATAL) << "epoch_size is 0; it must be at least 1";
  }
  const Net<Dtype>& net = *solver->net();
  vector<LayerRate> rates = RatesOf(net);
  for (const auto& test_net : solver->test_nets()) {
    for (const LayerRate& rate : RatesOf(*test_net)) rates.push_back(rate);
  }
  if (param.has_dropout_rate()) {
    const auto schedule = std::make_shared<DropoutSchedule>(param.dropout_rate(), "dropout_rate");
    for (const auto& [layer, rate] : rates) {
      if (rate->source() == DropRate::Source::kDefault) rate->Follow(schedule);
    }
    ReportFollowers(RatesOf(net));
  }

  const auto clock = std::make_shared<EpochClock>();
  for (const auto& [layer, rate] : rates) {
    if (rate->is_scheduled()) rate->SetClock(clock);
  }
  if (clock.use_count() == 1) return nullptr;
  if (net.blobs().empty()) LOG(FATAL) << "a dropout schedule needs a train net that has a blob";
  *clock = [iteration, first = net.blobs()[0], epoch_size = EpochSize(param, net),
            passes = double{1} * param.iter_size() * Caffe::solver_count()] {
    const int batch = first->num_axes() > 0 ? first->shape(0) : 1;
    return *iteration * passes * batch / epoch_size;
  };
  return shared_ptr<void>(
      clock.get(), [clock](void*) { *clock = [stopped_at = (*clock)()] { return stopped_at; }; });
}

template shared_ptr<void> StartDropoutSchedules(Solver<float>*, const int*);
template shared_ptr<void> StartDropoutSchedules(Solver<double>*, const int*);

}  // namespace caffe
