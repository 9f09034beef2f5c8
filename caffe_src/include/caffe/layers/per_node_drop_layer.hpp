#ifndef CAFFE_LAYERS_PER_NODE_DROP_LAYER_HPP_
#define CAFFE_LAYERS_PER_NODE_DROP_LAYER_HPP_

#include <memory>
#include <vector>

#include "caffe/kernels/per_node_drop/product.hpp"
#include "caffe/layer.hpp"
#include "caffe/layers/drop_rate.hpp"
#include "caffe/layers/inner_product_layer.hpp"

namespace caffe {

// A dense layer in which every unit masks its own view of the input, afresh for each sample:
//   y[b,u] = bias[u] + sum over i of m[b,u,i] W[u,i] x[b,i]
// It has InnerProduct's blobs. An optional second top receives m.
template <typename Dtype>
class PerNodeDropLayer : public Layer<Dtype>, public HasDropRate {
  using Blobs = vector<Blob<Dtype>*>;

 public:
  explicit PerNodeDropLayer(const LayerParameter& param) : Layer<Dtype>(param) {}
  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void Reshape(const Blobs& bottom, const Blobs& top) override;

  const char* type() const override { return "PerNodeDrop"; }
  int ExactNumBottomBlobs() const override { return 1; }
  int MinTopBlobs() const override { return 1; }
  int MaxTopBlobs() const override { return 2; }
  uint64_t WeightsFingerprint() const override;

  bool is_fixed() const { return param().fixed_mask(); }
  // Fills (units, inputs) values on the host.
  void WriteFixedMask(Dtype* mask) const;

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Forward_gpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs& top, const vector<bool>& propagate_down,
                    const Blobs& bottom) override;
  void Backward_gpu(const Blobs& top, const vector<bool>& propagate_down,
                    const Blobs& bottom) override;

 private:
  // What the last forward pass did, for backward to differentiate.
  enum class Route {
    kPlain,          // InnerProduct
    kFused,          // kernels/per_node_drop/product.hpp
    kMaskedWeights,  // InnerProduct with m W, for a fixed mask and many rows
    kLocalNoise,     // InnerProduct, plus noise whose variance is InnerProduct of x^2 and W^2
  };

  const PerNodeDropParameter& param() const { return this->layer_param_.per_node_drop_param(); }
  kernels::PerNodeMask Mask(uint64_t key, double rate) const;
  kernels::PerNodeMask FixedMask() const;
  Route ChooseRoute(double rate) const;
  void ReserveKeptBits();

  template <class Device>
  void ForwardOn(const Blobs& bottom, const Blobs& top);
  template <class Device>
  void BackwardOn(const Blobs& top, bool want_dx, const Blobs& bottom);
  template <class Device>
  kernels::MaskedDense<Dtype> Fused(const Blob<Dtype>& x);
  template <class Device>
  void AddLocalNoise(const Blob<Dtype>& x, Blob<Dtype>* y);
  template <class Device>
  void AddLocalNoiseDiffs(const Blob<Dtype>& y, bool want_dx, Dtype* dweights, Blob<Dtype>* x);
  // Returns the gradient of `derived_`'s weights, if this layer's weights want one.
  template <class Device>
  const Dtype* DerivedBackward(Blob<Dtype>* top, bool want_dx, Blob<Dtype>* bottom);
  template <class Device>
  void WriteMask(Blob<Dtype>* masks) const;

  kernels::DenseShape shape_ = {};
  Route route_ = Route::kPlain;
  kernels::PerNodeMask mask_ = {0, 0, kernels::Stir::kDrop};

  Blob<unsigned int> kept_words_;
  int kept_groups_ = 0;

  // `dense_` shares this layer's blobs. `derived_` holds m W and shares the bias, or holds W^2.
  std::unique_ptr<InnerProductLayer<Dtype>> dense_, derived_;
  Blob<Dtype> squares_, variance_, slope_;
};

}  // namespace caffe

#endif  // CAFFE_LAYERS_PER_NODE_DROP_LAYER_HPP_
