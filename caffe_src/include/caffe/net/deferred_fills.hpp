#ifndef CAFFE_NET_DEFERRED_FILLS_HPP_
#define CAFFE_NET_DEFERRED_FILLS_HPP_

#include <functional>
#include <string>
#include <vector>

#include "caffe/net.hpp"

namespace caffe {

// While a net is set up, its fillers wait, so that a net too large for memory is refused before it
// has taken any. They then run in their order, and draw the numbers that they would have drawn.
class DeferredFills {
 public:
  template <typename Dtype>
  explicit DeferredFills(const Net<Dtype>& net);
  DeferredFills(const DeferredFills&) = delete;
  ~DeferredFills();

  void BeforeSetUp(const LayerParameter& layer);
  // Checks that the net so far fits, and fills it.
  void Flush(bool complete = false);

  // Runs `fill` at once, unless this thread is setting up a net.
  static void Run(std::function<void()> fill);

 private:
  struct Pending {
    std::string layer;
    std::function<void()> fill;
  };

  std::function<size_t(bool complete)> bytes_needed_;
  std::vector<Pending> pending_;
  std::string layer_;
  DeferredFills* outer_;
};

}  // namespace caffe

#endif  // CAFFE_NET_DEFERRED_FILLS_HPP_
