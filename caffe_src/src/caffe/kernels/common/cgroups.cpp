#include "caffe/kernels/common/cgroups.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace caffe::kernels {
namespace {

using Path = std::filesystem::path;

// The least of the limits that `read` finds in the process's groups. "max" and -1 mean none.
std::optional<double> LeastLimit(const Path& root, const std::string& controller,
                                 double (*read)(const Path& group)) {
  std::optional<double> least;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    const Path mount = root / "sys/fs/cgroup" / (unified ? "" : controller);
    // Every ancestor's limit holds too, and a container may see its own group as the root.
    for (Path group = Path(path).relative_path();; group = group.parent_path()) {
      const double limit = read(mount / group);
      if (limit > 0) least = std::min(limit, least.value_or(limit));
      if (group.empty()) break;
    }
  }
  return least;
}

}  // namespace

std::optional<double> CpuQuota(const std::string& root) {
  return LeastLimit(root, "cpu", [](const Path& group) {
    double quota = 0, period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
      std::ifstream(group / "cpu.cfs_quota_us") >> quota;
      std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    return period > 0 ? quota / period : 0;
  });
}

std::optional<double> MemoryQuota(const std::string& root) {
  return LeastLimit(root, "memory", [](const Path& group) {
    double bytes = 0;
    if (!(std::ifstream(group / "memory.max") >> bytes)) {
      std::ifstream(group / "memory.limit_in_bytes") >> bytes;
    }
    return bytes;
  });
}

}  // namespace caffe::kernels
