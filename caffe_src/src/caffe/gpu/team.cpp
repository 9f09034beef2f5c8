#ifdef USE_NCCL
#include "caffe/gpu/team.hpp"

#include <boost/thread.hpp>
#include <chrono>

namespace caffe {
namespace {

// A call that lasts longer is waiting for the member that stopped, and only an abort ends it.
constexpr std::chrono::seconds kLongestCall(5);

}  // namespace

void GpuTeam::wait() {
  std::unique_lock lock(mutex_);
  const unsigned round = round_;
  if (stopped_by_ == std::thread::id() && ++waiting_ == size_) {
    waiting_ = 0;
    ++round_;
    changed_.notify_all();
  }
  changed_.wait(lock, [&] { return round_ != round || stopped_by_ != std::thread::id(); });
  if (round_ == round) throw Stopped();
}

void GpuTeam::Guard(const std::function<void()>& work) {
  // An interrupted worker would free its data layers without joining their threads.
  const boost::this_thread::disable_interruption uninterrupted;
  try {
    work();
  } catch (...) {
    Stop();
    const std::lock_guard lock(mutex_);
    // The other members' errors only follow from the first.
    if (stopped_by_ == std::this_thread::get_id()) failure_ = std::current_exception();
  }
}

void GpuTeam::RethrowFailure() const {
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

void GpuTeam::Stop() {
  {
    const std::lock_guard lock(mutex_);
    if (stopped_by_ != std::thread::id()) return;
    stopped_by_ = std::this_thread::get_id();
  }
  changed_.notify_all();
  const std::unique_lock no_calls(calls_, kLongestCall);
  for (const ncclComm_t communicator : communicators_) ncclCommAbort(communicator);
}

bool GpuTeam::stopped() const {
  const std::lock_guard lock(mutex_);
  return stopped_by_ != std::thread::id();
}

void GpuTeam::AbortOnStop(const std::vector<ncclComm_t>& communicators) {
  const std::lock_guard lock(mutex_);
  communicators_ = communicators;
}

std::shared_lock<std::shared_timed_mutex> GpuTeam::Hold(GpuTeam* team) {
  if (!team) return {};
  std::shared_lock held(team->calls_);
  if (team->stopped()) throw Stopped();
  return held;
}

}  // namespace caffe
#endif  // USE_NCCL
