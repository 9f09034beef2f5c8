#ifdef USE_CUDNN
#include "caffe/gpu/cudnn_plans.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "caffe/gpu/cudnn_descriptor.hpp"
#include "caffe/gpu/workspace.hpp"
#include "caffe/syncedmem.hpp"
#include "caffe/util/benchmark.hpp"

namespace caffe::cudnn {
namespace {

constexpr std::array<int64_t, 3> kIds = {'x', 'w', 'y'};
constexpr int kMostListed = 128, kMostTimed = 12, kTimedCalls = 3;
constexpr size_t kMostPlans = 4096;

int Device() {
  int device;
  CUDA_CHECK(cudaGetDevice(&device));
  return device;
}

cudnnHandle_t Handle() {
  thread_local std::map<int, std::shared_ptr<cudnnContext>> handles;
  auto& handle = handles[Device()];
  if (!handle) {
    cudnnHandle_t made;
    CUDNN_CHECK(cudnnCreate(&made));
    handle.reset(made, cudnnDestroy);
  }
  return handle.get();
}

cudnnDataType_t DataType(const Problem& problem) {
  return problem.arithmetic == Arithmetic::kDouble ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

Descriptor Tensor(const Problem& problem, const std::array<int64_t, 4>& shape, int64_t id) {
  const std::array<int64_t, 4> strides = {shape[1] * shape[2] * shape[3], shape[2] * shape[3],
                                          shape[3], 1};
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, DataType(problem))
      .SetAll(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, shape)
      .SetAll(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides)
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{16})
      .Finalize();
}

// cuDNN finds the groups from the weights' shape.
Descriptor Operation(const Problem& problem) {
  struct Names {
    cudnnBackendDescriptorType_t type;
    Descriptor::Name x, w, y, convolution, alpha, beta;
  };
#define NAMES(TYPE, PASS, X, W, Y)                               \
  Names{CUDNN_BACKEND_OPERATION_CONVOLUTION_##TYPE##_DESCRIPTOR, \
        NAME(PASS, X),                                           \
        NAME(PASS, W),                                           \
        NAME(PASS, Y),                                           \
        NAME(PASS, CONV_DESC),                                   \
        NAME(PASS, ALPHA),                                       \
        NAME(PASS, BETA)}
#define NAME(PASS, PART) CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_##PART
  constexpr Names kByPass[] = {NAMES(FORWARD, FORWARD, X, W, Y),
                               NAMES(BACKWARD_DATA, BWD_DATA, DX, W, DY),
                               NAMES(BACKWARD_FILTER, BWD_FILTER, X, DW, DY)};
#undef NAME
#undef NAMES
  const Names& names = kByPass[static_cast<int>(problem.pass)];
  Descriptor convolution(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR), operation(names.type);
  convolution.Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, DataType(problem))
      .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
      .SetAll(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, problem.pad)
      .SetAll(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, problem.pad)
      .SetAll(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, problem.dilation)
      .SetAll(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, problem.stride);
  operation.Set(names.x, Tensor(problem, problem.x, kIds[0]))
      .Set(names.w, Tensor(problem, problem.w, kIds[1]))
      .Set(names.y, Tensor(problem, problem.y, kIds[2]))
      .Set(names.convolution, convolution.Finalize());
  const auto set_factor = [&](Descriptor::Name name, double value) {
    DataType(problem) == CUDNN_DATA_DOUBLE ? operation.Set(name, CUDNN_TYPE_DOUBLE, value)
                                           : operation.Set(name, CUDNN_TYPE_FLOAT, float(value));
  };
  set_factor(names.alpha, 1);
  set_factor(names.beta, problem.pass == Pass::kWeightDiff);
  return operation;
}

// Fourier's and Winograd's tiles turn zeros into noise and spread a huge value. An engine that is
// compiled at run time would cost seconds for each trial.
bool IsAllowed(const Descriptor& configuration, Arithmetic arithmetic) {
  const Descriptor engine =
      configuration.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  for (const auto note :
       engine.Get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                  std::vector<cudnnBackendNumericalNote_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT))) {
    if (note == CUDNN_NUMERICAL_NOTE_FFT || note == CUDNN_NUMERICAL_NOTE_WINOGRAD) return false;
    if (note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) return false;  // To 16 bits.
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && arithmetic == Arithmetic::kFloat) return false;
  }
  const auto notes =
      engine.Get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                 std::vector<cudnnBackendBehaviorNote_t>(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
  return !std::count(notes.begin(), notes.end(), CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
}

}  // namespace

class Plan {
 public:
  explicit Plan(const Descriptor& plan)
      : plan_(plan),
        workspace_bytes(plan.Get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                                 std::vector<int64_t>(1))
                            .at(0)) {}

  cudnnStatus_t Run(const Arrays& arrays, void* workspace) const {
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.SetAll(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                std::array{arrays.x, arrays.w, arrays.y})
        .SetAll(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, kIds)
        .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace);
    return cudnnBackendExecute(Handle(), plan_.get(), pack.Finalize().get());
  }

 private:
  const Descriptor plan_;

 public:
  const size_t workspace_bytes;
};

namespace {

using Plans = std::vector<std::shared_ptr<const Plan>>;

// In the order that cuDNN expects of their speed.
Plans Candidates(const Problem& problem, size_t most) {
  Descriptor operation = Operation(problem), graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  if (!operation.TryFinalize()) return {};
  graph.Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, Handle());
  if (!graph.TryFinalize()) return {};
  const size_t limit = GpuWorkspaceLimit();
  Plans plans;
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Descriptor guess(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    guess.Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (!plans.empty() || !guess.TryFinalize()) continue;
    for (const Descriptor& configuration : guess.GetParts(
             CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostListed)) {
      if (plans.size() == most || !IsAllowed(configuration, problem.arithmetic)) continue;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, Handle())
          .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      if (!plan.TryFinalize()) continue;
      auto made = std::make_shared<const Plan>(plan);
      if (made->workspace_bytes <= limit) plans.push_back(std::move(made));
    }
  }
  return plans;
}

std::shared_ptr<const Plan> Fastest(const Plans& plans, const Problem& problem, Arrays arrays) {
  size_t workspace_bytes = 1;
  for (const auto& plan : plans) workspace_bytes = std::max(workspace_bytes, plan->workspace_bytes);
  // The trials must not add to the real gradient.
  size_t weight_bytes = DataType(problem) == CUDNN_DATA_DOUBLE ? sizeof(double) : sizeof(float);
  for (const int64_t size : problem.w) weight_bytes *= size;
  SyncedMemory workspace(workspace_bytes), weight_diff(weight_bytes);
  if (problem.pass == Pass::kWeightDiff) arrays.w = weight_diff.mutable_gpu_data();

  std::shared_ptr<const Plan> fastest;
  float least = 0;
  for (const auto& plan : plans) {
    // The first call also loads the engine's code.
    if (plan->Run(arrays, workspace.mutable_gpu_data()) != CUDNN_STATUS_SUCCESS) continue;
    Timer timer;
    timer.Start();
    for (int i = 0; i < kTimedCalls; ++i)
      CUDNN_CHECK(plan->Run(arrays, workspace.mutable_gpu_data()));
    if (const float time = timer.MicroSeconds(); !fastest || time < least)
      fastest = plan, least = time;
  }
  return fastest;
}

}  // namespace

std::shared_ptr<const Plan> FindPlan(const Problem& problem, const Arrays& arrays, bool may_time) {
  static_assert(std::has_unique_object_representations_v<Problem>);
  Handle();  // Made before the plans, so that it outlives them.
  thread_local std::map<std::pair<int, std::string>, std::shared_ptr<const Plan>> found;
  const std::pair key(Device(),
                      std::string(reinterpret_cast<const char*>(&problem), sizeof problem));
  if (const auto known = found.find(key); known != found.end()) return known->second;
  if (found.size() == kMostPlans) found.clear();
  const Plans plans = Candidates(problem, may_time ? kMostTimed : 1);
  auto plan = plans.size() > 1 ? Fastest(plans, problem, arrays)
              : plans.empty()  ? nullptr
                               : plans[0];
  return found[key] = plan;
}

void Run(const Plan& plan, const Arrays& arrays) {
  CUDNN_CHECK(plan.Run(arrays, GpuWorkspace<char>(plan.workspace_bytes)));
}

}  // namespace caffe::cudnn
#endif  // USE_CUDNN
