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

constexpr int kGpus = 2, kFailed = 2, kAlignment = 256;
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

std::map<char*, size_t, std::greater<>> device_memory;

bool IsOnDevice(void* pointer) {
  const std::lock_guard lock(mutex);
  const auto below = device_memory.lower_bound(static_cast<char*>(pointer));
  return below != device_memory.end() && pointer < below->first + below->second;
}

}  // namespace

extern "C" {

using P = void*;

// What this thread has asked of its GPU: launches and library calls, waits, and allocations.
thread_local int launches, waits, allocations;
void fake_take_counts(int* counts) {
  for (int* count : {&launches, &waits, &allocations}) *counts++ = std::exchange(*count, 0);
}
#define FAKE_LAUNCH(name) \
  [[gnu::weak]] int name() { return ++launches, 0; }
FAKE_LAUNCH(cudaLaunchKernel)
FAKE_LAUNCH(__cudaLaunchKernel)
FAKE_LAUNCH(cublasSgemm_v2)
FAKE_LAUNCH(cublasSgemv_v2)
FAKE_LAUNCH(cublasSaxpy_v2)
FAKE_LAUNCH(cublasSscal_v2)
FAKE_LAUNCH(cublasScopy_v2)

int cudaDriverGetVersion(int* version) { return *version = 13000, 0; }
int cudaGetDeviceCount(int* count) { return *count = kGpus, 0; }
int cudaGetDevice(int* current) { return *current = device, 0; }
int cudaSetDevice(int next) { return std::printf("GPU %d is used\n", device = next), 0; }
int cudaGetDeviceProperties(char* name, int) { return std::strcpy(name, "fake"), 0; }
int cudaGetDeviceProperties_v2(char* name, int) { return cudaGetDeviceProperties(name, 0); }
int cudaPeekAtLastError() { return last_error; }
int cudaGetLastError() { return std::exchange(last_error, 0); }

int cudaMemGetInfo(size_t* free, size_t* total) { return *free = *total = size_t{1} << 30, 0; }
int cudaMalloc(P* memory, size_t bytes) {
  if (Fails("cudaMalloc")) return last_error = kFailed;
  *memory = std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment);
  const std::lock_guard lock(mutex);
  device_memory[static_cast<char*>(std::memset(*memory, 0, bytes))] = bytes;
  return ++allocations, 0;
}
int cudaMallocHost(P* memory, size_t bytes) {
  return ++allocations, *memory = std::calloc(bytes + 1, 1), 0;
}
int cudaFree(P memory) {
  Synchronize();
  const std::lock_guard lock(mutex);
  device_memory.erase(static_cast<char*>(memory));
  return std::free(memory), Fails("cudaFree") * kFailed;
}
int cudaMemcpyAsync(P to, P from, size_t bytes) {
  return ++launches, std::memmove(to, from, bytes), 0;
}
int cudaMemcpy(P to, P from, size_t bytes) {
  waits += !IsOnDevice(to) || !IsOnDevice(from);
  return cudaMemcpyAsync(to, from, bytes);
}
int cudaMemset(P memory, int value, size_t bytes) {
  return ++launches, std::memset(memory, value, bytes), 0;
}
int cudaStreamSynchronize(P) { return ++waits, Synchronize(); }
int cudaDeviceSynchronize() { return ++waits, Synchronize(); }
int cudaEventCreateWithFlags(P* event) { return *event = &mutex, 0; }
int cudaEventSynchronize(P) { return ++waits, 0; }
// fake_cudnn.cpp says how long its last engine took.
thread_local float fake_milliseconds = 1;
int cudaEventElapsedTime(float* milliseconds) { return *milliseconds = fake_milliseconds, 0; }
int cublasSetMathMode(P, int mode) { return std::printf("cuBLAS math %d\n", mode), 0; }
int cublasCreate_v2(P* handle) { return std::puts("cuBLAS is used"), *handle = &mutex, 0; }
int cublasSdot_v2(P, int, P, int, P, int, float* result) { return ++waits, *result = 0, 0; }
int cublasSasum_v2(P, int, P, int, float* result) { return ++waits, *result = 0, 0; }

int ncclCommInitAll(const int** communicators, int count, const int* devices) {
  for (int rank = 0; rank < count; ++rank) communicators[rank] = new int(devices[rank]);
  return 0;
}
[[gnu::weak]] int ncclBcast(P, size_t, int, int, int* communicator, P) {
  return Queue("ncclBcast", communicator);
}
[[gnu::weak]] int ncclAllReduce(P, P, size_t, int, int, int* communicator, P) {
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
