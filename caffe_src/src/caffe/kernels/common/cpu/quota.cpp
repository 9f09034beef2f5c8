#include "caffe/kernels/common/cpu/quota.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "caffe/kernels/common/cgroups.hpp"

namespace caffe::kernels {
namespace {

// GNU OpenMP hangs in a forked child that inherits a pool, so the pool is ended before each fork.
// It starts again when it is next needed.
const bool kStarted = [] {
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
  FitThreadsToQuota();
  return true;
}();

}  // namespace

void FitThreadsToQuota() {
  static const std::optional<double> quota = CpuQuota();
  thread_local bool done = false;
  if (std::exchange(done, true) || !quota || std::getenv("OMP_NUM_THREADS")) return;
  const int threads = omp_get_max_threads();
  if (threads == omp_get_num_procs()) omp_set_num_threads(std::clamp<double>(*quota, 1, threads));
}

}  // namespace caffe::kernels
