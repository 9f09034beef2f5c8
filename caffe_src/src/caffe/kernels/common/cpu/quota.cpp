#include "caffe/kernels/common/cpu/quota.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <utility>

namespace caffe::kernels {
namespace {

using Path = std::filesystem::path;

// "max" and -1 both mean no limit.
std::optional<double> GroupQuota(const Path& group) {
  double quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return {};
  return quota / period;
}

// GNU OpenMP hangs in a forked child that inherits a pool, so the pool is ended before each fork.
// It starts again when it is next needed.
const bool kStarted = [] {
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
  FitThreadsToQuota();
  return true;
}();

}  // namespace

std::optional<double> CpuQuota(const std::string& root) {
  std::optional<double> least;
  std::ifstream groups(Path(root) / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const Path mount = Path(root) / "sys/fs/cgroup" / (unified ? "" : "cpu");
    // Every ancestor's limit holds too, and a container may see its own group as the root.
    for (Path group = Path(path).relative_path();; group = group.parent_path()) {
      if (const auto quota = GroupQuota(mount / group))
        least = std::min(*quota, least.value_or(*quota));
      if (group.empty()) break;
    }
  }
  return least;
}

void FitThreadsToQuota() {
  static const std::optional<double> quota = CpuQuota();
  thread_local bool done = false;
  if (std::exchange(done, true) || !quota || std::getenv("OMP_NUM_THREADS")) return;
  const int threads = omp_get_max_threads();
  if (threads == omp_get_num_procs()) omp_set_num_threads(std::clamp<double>(*quota, 1, threads));
}

}  // namespace caffe::kernels
