#ifndef CAFFE_NET_FUSION_CHAIN_HPP_
#define CAFFE_NET_FUSION_CHAIN_HPP_

#include <memory>
#include <vector>

#include "caffe/gpu/either_device.hpp"
#include "caffe/net.hpp"

namespace caffe {

// Layers that follow each other, of which all but the first work in place on its top.
class Chain {
 public:
  using Blobs = std::vector<Blob<float>*>;

  Chain(const Net<float>& net, int first) : first(first), last(first - 1), net_(net) {}
  virtual ~Chain() = default;

  // Both return false, having done nothing, where the layers must run one by one.
  bool RunForward();
  virtual bool Backward() { return false; }
  // Gives the layers the state that their own backward needs, which Forward did not leave them.
  virtual void Unfuse() {}

  const int first;
  int last;
  bool ran_fused = false;
  Caffe::Brew ran_on = Caffe::CPU;

 protected:
  // Called with all the layers reshaped, and a top that is not empty.
  virtual bool Forward() = 0;
  virtual bool RunsOnGpu() const { return false; }

  // Adds the next layer and returns it, if it has this type and may join.
  Layer<float>* Take(const char* type, size_t bottoms = 1);
  // Adds a ReLU, if one is next, and returns its slope; otherwise 1.
  float TakeRelu();
  // Runs the layers before `end` on scratch memory, from `input`. Statistics stay as they are.
  void Replay(Blob<float>* input, int end) const;

  Layer<float>& layer(int index) const { return *net_.layers()[index]; }
  const Blobs& bottom() const { return net_.bottom_vecs()[first]; }
  const Blobs& top() const { return net_.top_vecs()[first]; }
  bool in_place() const { return bottom()[0] == top()[0]; }
  bool runs_backward() const { return net_.layer_need_backward()[first]; }
  // Null if it is not wanted.
  float* BottomDiff(int index) const;

  const Net<float>& net_;
};

// Each returns the chain that starts at layer `first`, which may be empty.
std::shared_ptr<Chain> MakeConvolutionChain(const Net<float>& net, int first);
std::shared_ptr<Chain> MakeAffineChain(const Net<float>& net, int first);
std::shared_ptr<Chain> MakeGateChain(const Net<float>& net, int first);
std::shared_ptr<Chain> MakeSumChain(const Net<float>& net, int first);
std::shared_ptr<Chain> MakeCopyChain(const Net<float>& net, int first);
std::shared_ptr<Chain> MakeCurveChain(const Net<float>& net, int first);

}  // namespace caffe

#endif  // CAFFE_NET_FUSION_CHAIN_HPP_
