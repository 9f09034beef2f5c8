// cuDNN's backend interface for fake_gpus.cpp. It lists made-up engines, and reports which one
// runs.
#include "fake_cudnn.hpp"

#include <cstdio>
#include <cstdlib>

namespace {

struct Engine {
  std::vector<int64_t> numerical_notes, behavior_notes;
  int64_t workspace_bytes;
  float milliseconds;
};

// In the order of cuDNN's guess. Only the last two may serve float32, and the last is the faster.
const Engine kEngines[] = {{{CUDNN_NUMERICAL_NOTE_WINOGRAD}, {}, 0, 1},
                           {{CUDNN_NUMERICAL_NOTE_FFT}, {}, 0, 1},
                           {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, {}, 1 << 20, 2},
                           {{}, {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION}, 0, 1},
                           {{}, {}, 1 << 29, 1},
                           {{}, {}, 0, 4},
                           {{}, {}, 16 << 20, 3}};

FakeDescriptor& Of(cudnnBackendDescriptor_t descriptor) {
  return *static_cast<FakeDescriptor*>(descriptor);
}

}  // namespace

[[gnu::weak]] void FakeConvolve(const FakeDescriptor&, float* const*) {}

extern "C" {

extern thread_local int launches;
extern thread_local float fake_milliseconds;

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  std::puts("cuDNN is used");
  return *handle = reinterpret_cast<cudnnHandle_t>(&launches), CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* made) {
  return *made = new FakeDescriptor{type}, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return delete &Of(descriptor), CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  auto& kept = Of(descriptor).attributes[name];
  if (type == CUDNN_TYPE_FLOAT) kept = {int64_t(*static_cast<const float*>(values))};
  if (type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ||
      type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    kept.assign(static_cast<const int64_t*>(values), static_cast<const int64_t*>(values) + count);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t, int64_t, int64_t* count,
                                       void* values) {
  const FakeDescriptor& self = Of(descriptor);
  const auto parts = static_cast<FakeDescriptor**>(values);
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    std::puts("planned");
    *count = std::size(kEngines);
    for (int i = 0; i < *count; ++i) parts[i]->attributes = self.attributes, parts[i]->engine = i;
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    parts[0]->engine = self.engine;
  } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    const int engine = self.Part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine;
    *static_cast<int64_t*>(values) = kEngines[engine].workspace_bytes;
  } else {
    const Engine& engine = kEngines[self.engine];
    const auto& notes =
        name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE ? engine.numerical_notes : engine.behavior_notes;
    *count = notes.size();
    std::copy(notes.begin(), notes.end(), static_cast<int*>(values));
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  const FakeDescriptor& configuration = Of(plan).Part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const Engine& engine = kEngines[configuration.engine];
  const auto& arrays = Of(pack).attributes.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  const int64_t workspace = Of(pack).attributes.at(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)[0];
  if ((arrays[0] | arrays[1] | arrays[2] | workspace) % 16 != 0) std::abort();
  if (engine.workspace_bytes > 0 && !workspace) std::abort();
  std::printf("engine %d\n", configuration.engine);
  ++launches, fake_milliseconds = engine.milliseconds;
  const FakeDescriptor& graph = configuration.Part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  FakeConvolve(graph.Part(CUDNN_ATTR_OPERATIONGRAPH_OPS),
               reinterpret_cast<float* const*>(arrays.data()));
  return CUDNN_STATUS_SUCCESS;
}

}  // extern "C"
