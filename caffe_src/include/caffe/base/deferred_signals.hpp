#ifndef CAFFE_BASE_DEFERRED_SIGNALS_HPP_
#define CAFFE_BASE_DEFERRED_SIGNALS_HPP_

#include <signal.h>

#include <atomic>
#include <vector>

namespace caffe {

// While it lives, a signal that would have ended the process is noted; it strikes afterwards.
class DeferredSignals {
 public:
  explicit DeferredSignals(const std::vector<int>& numbers) {
    for (int number : numbers) {
      struct sigaction current;
      sigaction(number, nullptr, &current);
      if (current.sa_handler != SIG_DFL) continue;
      signal(number, [](int received) { received_ = received; });
      deferred_.push_back(number);
    }
  }

  DeferredSignals(const DeferredSignals&) = delete;

  ~DeferredSignals() {
    for (int number : deferred_) signal(number, SIG_DFL);
    if (received_ && !deferred_.empty()) raise(received_);
  }

  bool received() const { return received_; }

 private:
  static inline std::atomic<int> received_{0};
  std::vector<int> deferred_;
};

}  // namespace caffe

#endif  // CAFFE_BASE_DEFERRED_SIGNALS_HPP_
