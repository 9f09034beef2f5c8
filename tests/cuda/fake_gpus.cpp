// Preloaded, this stands in for two GPUs on which kernels do nothing, so that the host's side of
// the GPU path can run anywhere. The test turns every other NVIDIA function into `return 0`.
//
// It reports to stdout. FAKE_FAILURE="FUNCTION DEVICE CALL" fails that call on that device.
#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>

namespace {

constexpr int kGpus = 2, kFailed = 2;
thread_local int device = 0, last_error = 0;

bool Fails(const std::string& function) {
  thread_local std::map<std::string, int> calls;
  const char* planned = std::getenv("FAKE_FAILURE");
  const int call = ++calls[function];
  return planned && planned == function + " " + std::to_string(device) + " " + std::to_string(call);
}

// As on real devices, a queued collective blocks its device until all have joined, or an abort.
std::mutex mutex;
std::condition_variable changed;
int queued[kGpus];
bool aborted[kGpus];

int Queue(const char* collective, const int* communicator) {
  if (Fails(collective)) return kFailed;
  const std::lock_guard lock(mutex);
  if (aborted[*communicator]) std::abort();
  ++queued[*communicator];
  changed.notify_all();
  return 0;
}

int Synchronize() {
  std::unique_lock lock(mutex);
  changed.wait(lock, [] {
    return aborted[device] || queued[device] == *std::min_element(queued, queued + kGpus);
  });
  return 0;
}

struct Candidate {  // The layout of all three cudnnConvolution*AlgoPerf_t.
  int algorithm, status;
  float time;
  size_t memory;
  int deterministic, math, reserved[3];
};

// Fastest first: by tiles, too large, refused, in random order, the one to choose, and a slower
// one.
int List(int* count, Candidate* list) {
  const Candidate all[] = {{5, 0, 0, 0, 1}, {3, 0, 0, 0, 1}, {0, 3000, 0, 0, 1},
                           {0, 0, 0, 0, 0}, {1, 0, 0, 0, 1}, {0, 0, 0, 0, 1}};
  *count = std::copy(std::begin(all), std::end(all), list) - list;
  std::puts("planned");
  return 0;
}

int Workspace(int algorithm, size_t* bytes) {
  *bytes = algorithm == 3 ? (8 << 20) + 1 : algorithm << 20;
  return 0;
}

int Convolve(const char* pass, int algorithm, const void* workspace, size_t bytes) {
  std::printf("%s with algorithm %d in %zu MiB\n", pass, algorithm, workspace ? bytes >> 20 : 0);
  return 0;
}

}  // namespace

extern "C" {

using P = void*;

int cudaDriverGetVersion(int* version) { return *version = 13000, 0; }
int cudaGetDeviceCount(int* count) { return *count = kGpus, 0; }
int cudaGetDevice(int* current) { return *current = device, 0; }
int cudaSetDevice(int next) { return std::printf("GPU %d is used\n", device = next), 0; }
int cudaGetDeviceProperties(char* name, int) { return std::strcpy(name, "fake"), 0; }
int cudaGetDeviceProperties_v2(char* name, int) { return cudaGetDeviceProperties(name, 0); }
int cudaPeekAtLastError() { return last_error; }
int cudaGetLastError() { return std::exchange(last_error, 0); }

int cudaMalloc(P* memory, size_t bytes) {
  if (Fails("cudaMalloc")) return last_error = kFailed;
  return *memory = std::calloc(bytes + 1, 1), 0;
}
int cudaMallocHost(P* memory, size_t bytes) { return *memory = std::calloc(bytes + 1, 1), 0; }
int cudaFree(P memory) { return Synchronize(), std::free(memory), Fails("cudaFree") * kFailed; }
int cudaMemcpy(P to, P from, size_t bytes, int) { return std::memmove(to, from, bytes), 0; }
int cudaStreamSynchronize(P) { return Synchronize(); }
int cudaEventElapsedTime(float* milliseconds, P, P) { return *milliseconds = 1, 0; }
int cublasCreate_v2(P* handle) { return std::puts("cuBLAS is used"), *handle = &mutex, 0; }
int cublasSdot_v2(P, int, P, int, P, int, float* result) { return *result = 0, 0; }
int cublasSasum_v2(P, int, P, int, float* result) { return *result = 0, 0; }

int cudnnSetConvolutionMathType(P, int math) { return std::printf("math %d\n", math), 0; }
int cudnnCreatePoolingDescriptor(P) { std::abort(); }

#define FAKE_PLANNING(Pass)                                                                       \
  int cudnnGetConvolution##Pass##Algorithm_v7(P, P, P, P, P, int, int* count, Candidate* list) {  \
    return List(count, list);                                                                     \
  }                                                                                               \
  int cudnnGetConvolution##Pass##WorkspaceSize(P, P, P, P, P, int algorithm, size_t* bytes) {     \
    return Workspace(algorithm, bytes);                                                           \
  }                                                                                               \
  int cudnnConvolution##Pass(P, P, P, P, P, P, P, int algorithm, P workspace, size_t bytes, P, P, \
                             P) {                                                                 \
    return Convolve(#Pass, algorithm, workspace, bytes);                                          \
  }
FAKE_PLANNING(Forward)
FAKE_PLANNING(BackwardData)
FAKE_PLANNING(BackwardFilter)

int ncclCommInitAll(const int** communicators, int count, const int* devices) {
  for (int rank = 0; rank < count; ++rank) communicators[rank] = new int(devices[rank]);
  return 0;
}
int ncclBcast(P, size_t, int, int, int* communicator, P) {
  return Queue("ncclBcast", communicator);
}
int ncclAllReduce(P, P, size_t, int, int, int* communicator, P) {
  return Queue("ncclAllReduce", communicator);
}
int ncclCommAbort(int* communicator) {
  const std::lock_guard lock(mutex);
  if (std::exchange(aborted[*communicator], true)) std::abort();
  changed.notify_all();
  return 0;
}
int ncclCommDestroy(int* communicator) {
  if (aborted[*communicator]) std::abort();
  return std::printf("GPU %d joined %d collectives\n", *communicator, queued[*communicator]), 0;
}

}  // extern "C"
