// What lets a CUDA build run without a GPU, and go on after a CUDA error.
#ifndef CAFFE_GPU_RUNTIME_HPP_
#define CAFFE_GPU_RUNTIME_HPP_

#include <cuda_runtime.h>
#include <curand.h>

namespace caffe {

// 0 without a driver or a device.
int GpuCount();

// Throws an error that says why, unless this GPU exists.
void RequireGpu(int device);

// Also clears the error, which every later kernel launch would otherwise report as its own.
const char* DescribeAndClear(cudaError_t error);

// Throws if a kernel that this thread launched was refused.
void CheckLaunches();

// Seeds this thread's cuRAND generator. If that is null, the seed waits until it is made.
void SeedCurand(curandGenerator_t generator, unsigned int seed);

}  // namespace caffe

#endif  // CAFFE_GPU_RUNTIME_HPP_
