#include "caffe/kernels/common/cpu/waiting.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <future>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

namespace caffe::kernels {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kPeriod = 40ms;
// Shares of its time that a thread was ready but had no processor. Beside an equal job it is a
// half; a data layer's thread causes about a tenth.
constexpr double kCrowded = 0.3, kCalm = 0.2;
constexpr int kCrowdedPeriods = 2, kCalmPeriods = 5;

// GNU OpenMP fixes its way of waiting when it loads, with one exception: it hardly spins while it
// has more threads than processors. So a second team, which only sleeps, works as a switch.
class SleepingTeam {
 public:
  SleepingTeam()
      : leader_([ended = end_.get_future()] {
          int members = 0;
#pragma omp parallel num_threads(omp_get_num_procs() + 1) reduction(+ : members)
          ++members;
          if (members > 1) ended.wait();
        }) {
  }

  ~SleepingTeam() {
    end_.set_value();
    leader_.join();
  }

 private:
  std::promise<void> end_;
  std::thread leader_;
};

// The seconds that the calling thread has waited for a processor since it last asked.
double SecondsKeptWaiting() {
  thread_local double before = -1;
  double running = 0, waiting = 0;
  std::ifstream("/proc/thread-self/schedstat") >> running >> waiting;
  const double since = std::exchange(before, waiting);
  return since < 0 ? 0 : 1e-9 * (waiting - since);
}

class Switch {
 public:
  static Switch& Get() {
    static Switch& only = *new Switch;  // Threads may outlive static objects.
    return only;
  }

  void Observe(double waiting_share) {
    const std::lock_guard<std::mutex> lock(mutex_);
    const bool against = team_ ? waiting_share < kCalm : waiting_share > kCrowded;
    periods_against_ = against ? periods_against_ + 1 : 0;
    if (periods_against_ < (team_ ? kCalmPeriods : kCrowdedPeriods)) return;
    periods_against_ = 0;
    if (team_) return team_.reset();
    team_.emplace();
  }

 private:
  // A forked child would inherit the team without its threads.
  Switch() {
    const auto unlock = [] { Get().mutex_.unlock(); };
    const auto end_team = [] {
      Get().mutex_.lock();
      Get().team_.reset();
    };
    pthread_atfork(end_team, unlock, unlock);
  }

  std::mutex mutex_;
  std::optional<SleepingTeam> team_;
  int periods_against_ = 0;
};

}  // namespace

void AdaptWaiting() {
  static const bool user_chose = std::getenv("OMP_WAIT_POLICY") || std::getenv("GOMP_SPINCOUNT");
  thread_local Clock::time_point last = Clock::now();
  const Clock::time_point now = Clock::now();
  if (now - last < kPeriod || user_chose || omp_get_max_threads() == 1) return;
  const std::chrono::duration<double> period = now - std::exchange(last, now);
  double longest = 0;
#pragma omp parallel reduction(max : longest)
  longest = SecondsKeptWaiting();
  Switch::Get().Observe(longest / period.count());
}

}  // namespace caffe::kernels
