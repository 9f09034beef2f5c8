#ifndef CPU_ONLY
#include "caffe/gpu/runtime.hpp"

#include <optional>
#include <random>

#include "caffe/common.hpp"

namespace caffe {
namespace {

thread_local std::optional<unsigned int> curand_seed;

}  // namespace

int GpuCount() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
  cudaGetLastError();
  return 0;
}

void RequireGpu(int device) {
  int driver = 0, count = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) LOG(FATAL) << "a GPU was asked for, but no NVIDIA driver was found";
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
    LOG(FATAL) << "a GPU was asked for, but none is usable: " << DescribeAndClear(error)
               << " (the driver supports CUDA " << driver / 1000 << ", this build uses CUDA "
               << CUDART_VERSION / 1000 << ")";
  }
  if (device < 0 || device >= count) {
    LOG(FATAL) << "GPU " << device << " was asked for, but the GPUs are 0 to " << count - 1;
  }
}

const char* DescribeAndClear(cudaError_t error) {
  cudaGetLastError();
  return cudaGetErrorString(error);
}

void CheckLaunches() { CUDA_POST_KERNEL_CHECK; }

void SeedCurand(curandGenerator_t generator, unsigned int seed) {
  curand_seed = seed;
  if (!generator) return;
  CURAND_CHECK(curandSetPseudoRandomGeneratorSeed(generator, seed));
  CURAND_CHECK(curandSetGeneratorOffset(generator, 0));
}

// The handles are made on first use, so that work on the CPU never touches a GPU.
cublasHandle_t Caffe::cublas_handle() {
  cublasHandle_t& handle = Get().cublas_handle_;
  if (!handle) {
    RequireGpu(0);
    CUBLAS_CHECK(cublasCreate(&handle));
  }
  return handle;
}

curandGenerator_t Caffe::curand_generator() {
  curandGenerator_t& generator = Get().curand_generator_;
  if (!generator) {
    RequireGpu(0);
    CURAND_CHECK(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT));
    SeedCurand(generator, curand_seed.value_or(std::random_device()()));
  }
  return generator;
}

}  // namespace caffe
#endif  // CPU_ONLY
