// Stands in for libcuda and NVML of driver 580. FAKE_GPUS lists the GPUs' compute capabilities,
// with 0 for one that belongs to another job. Without any, NVML does not start.
#include <cstdlib>

namespace {

constexpr int kUninitialized = 1, kNoPermission = 4, kDriverNotLoaded = 9;
int gpus[16];
unsigned count = 0;

}  // namespace

extern "C" {

int cuDriverGetVersion(int* version) { return *version = 13000, 0; }

int nvmlInit_v2() {
  for (char* rest = std::getenv("FAKE_GPUS"); *rest;) gpus[count++] = std::strtol(rest, &rest, 10);
  return count ? 0 : kDriverNotLoaded;
}

int nvmlShutdown() { return count = 0; }

int nvmlDeviceGetCount_v2(unsigned* result) {
  return count ? (*result = count, 0) : kUninitialized;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, int** gpu) {
  return gpus[index] ? (*gpu = &gpus[index], 0) : kNoPermission;
}

int nvmlDeviceGetCudaComputeCapability(const int* gpu, int* major, int* minor) {
  return *major = *gpu / 10, *minor = *gpu % 10, 0;
}

}  // extern "C"
