#include "caffe/data/fork.hpp"

#include <pthread.h>

#include <mutex>
#include <new>

#include "caffe/base/error.hpp"

namespace caffe {
namespace {

struct Gate {
  std::mutex entrance;  // Keeps a waiting fork from being overtaken for ever.
  std::shared_mutex inside;
} gate;

[[maybe_unused]] const int kRegistered = pthread_atfork(
    [] {
      gate.entrance.lock();
      gate.inside.lock();
    },
    [] {
      gate.inside.unlock();
      gate.entrance.unlock();
    },
    [] { new (&gate) Gate; });  // The child's thread does not count as the one that locked.

}  // namespace

void OwningProcess::Require() const {
  if (IsThisOne()) return;
  LOG(FATAL) << "a forked process cannot use its parent's layer of this type; build the net or "
                "solver in the process that runs it";
}

std::shared_lock<std::shared_mutex> DelayForks() {
  const std::lock_guard<std::mutex> turn(gate.entrance);
  return std::shared_lock(gate.inside);
}

}  // namespace caffe
