#include "caffe/solver/fused_update.hpp"

#include <cmath>
#include <map>
#include <typeindex>

#include "caffe/gpu/either_device.hpp"
#include "caffe/kernels/elementwise/weight_update.hpp"

namespace caffe {

using kernels::UpdateRule;

bool ApplyFusedUpdate(SGDSolver<float>& solver, float rate) {
  // By exact class: a subclass may override any part of the update.
  static const std::map<std::type_index, UpdateRule> rules = {
      {typeid(SGDSolver<float>), UpdateRule::kSgd},
      {typeid(NesterovSolver<float>), UpdateRule::kNesterov},
      {typeid(AdaGradSolver<float>), UpdateRule::kAdaGrad},
      {typeid(RMSPropSolver<float>), UpdateRule::kRmsProp},
      {typeid(AdaDeltaSolver<float>), UpdateRule::kAdaDelta},
      {typeid(AdamSolver<float>), UpdateRule::kAdam}};
  // AdamW's class is final, so its name is enough.
  const bool decoupled = solver.type() == std::string("AdamW");
  const auto found = rules.find(decoupled ? typeid(AdamSolver<float>) : typeid(solver));
  const SolverParameter& param = solver.param();
  const bool l1 = param.regularization_type() == "L1";
  if (found == rules.end()) return false;
  if (!l1 && param.regularization_type() != "L2") return false;

  const UpdateRule rule = found->second;
  const float plain_rate = rate;
  if (rule == UpdateRule::kAdam) {
    const int steps = solver.iter() + 1;
    rate *=
        std::sqrt(1 - std::pow(param.momentum2(), steps)) / (1 - std::pow(param.momentum(), steps));
  }
  const float momentum = rule == UpdateRule::kRmsProp ? param.rms_decay() : param.momentum();
  const Net<float>& net = *solver.net();
  const auto& blobs = net.learnable_params();
  const auto& history = solver.history();
  std::vector<kernels::BlobUpdate> updates;
  for (size_t i = 0; i < blobs.size(); ++i) {
    const float decay = param.weight_decay() * net.params_weight_decay()[i];
    const size_t second = blobs.size() + i;
    const float shrink = decoupled ? plain_rate * net.params_lr()[i] * decay : 0;
    updates.push_back(
        {{rule, 1.0f / param.iter_size(), l1 ? decay : 0, l1 || decoupled ? 0 : decay,
          rate * net.params_lr()[i], momentum, param.momentum2(), param.delta(), shrink},
         blobs[i]->count(),
         MutableData(*blobs[i]),
         MutableDiff(*blobs[i]),
         MutableData(*history[i]),
         second < history.size() ? MutableData(*history[second]) : nullptr});
  }
  CAFFE_CALL_BY_MODE(kernels::UpdateWeights, updates);
  return true;
}

}  // namespace caffe
