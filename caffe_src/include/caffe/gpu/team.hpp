#ifndef CAFFE_GPU_TEAM_HPP_
#define CAFFE_GPU_TEAM_HPP_

#include <nccl.h>

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <vector>

namespace caffe {

// The barrier of the threads that train one net on several GPUs. When one of them stops, none of
// the others is left waiting for it, here or inside NCCL.
class GpuTeam {
 public:
  explicit GpuTeam(int size) : size_(size) {}

  // Returns once every member has arrived, and throws once the team has stopped.
  void wait();

  // Runs a member's work. If that throws, the team stops.
  void Guard(const std::function<void()>& work);
  // Throws the error of the member that stopped the team, if it had one.
  void RethrowFailure() const;

  // Wakes every member and aborts the communicators, which frees them.
  void Stop();
  bool stopped() const;

  void AbortOnStop(const std::vector<ncclComm_t>& communicators);

  // Keeps the communicators alive for one NCCL call. `team` is null with one process for each GPU.
  [[nodiscard]] static std::shared_lock<std::shared_timed_mutex> Hold(GpuTeam* team);

 private:
  struct Stopped {};

  const int size_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  int waiting_ = 0;
  unsigned round_ = 0;
  std::thread::id stopped_by_;
  std::exception_ptr failure_;
  std::vector<ncclComm_t> communicators_;
  std::shared_timed_mutex calls_;
};

}  // namespace caffe

#endif  // CAFFE_GPU_TEAM_HPP_
