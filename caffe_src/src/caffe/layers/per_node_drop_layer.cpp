#include "caffe/layers/per_node_drop_layer.hpp"

#include <algorithm>
#include <boost/make_shared.hpp>
#include <climits>
#include <cstring>

#include "caffe/base/rng_key.hpp"
#include "caffe/kernels/per_node_drop/fixed_mask.hpp"
#include "per_node_drop_devices.hpp"

namespace caffe {
namespace {

void Validate(const PerNodeDropParameter& param) {
  if (param.num_output() < 1 || param.num_output() > INT_MAX) {
    LOG(FATAL) << "num_output is " << param.num_output() << "; it must be in [1, " << INT_MAX
               << "]";
  }
  const char* sampling = param.has_schedule()               ? "schedule"
                         : param.sample_at_test()           ? "sample_at_test"
                         : param.local_reparameterization() ? "local_reparameterization"
                                                            : nullptr;
  if (param.fixed_mask() && sampling) {
    LOG(FATAL) << sampling << " cannot be used with fixed_mask, which samples nothing; remove one";
  }
  if (param.local_reparameterization() && param.stir_type() != PerNodeDropParameter::GAUSSIAN) {
    LOG(FATAL) << "local_reparameterization needs stir_type: GAUSSIAN";
  }
}

LayerParameter AsInnerProduct(const LayerParameter& layer, bool bias_term) {
  const PerNodeDropParameter& from = layer.per_node_drop_param();
  LayerParameter result;
  result.set_name(layer.name());
  result.set_phase(layer.phase());
  InnerProductParameter* to = result.mutable_inner_product_param();
  to->set_num_output(from.num_output());
  to->set_bias_term(bias_term);
  to->set_axis(from.axis());
  *to->mutable_bias_filler() = from.bias_filler();
  *to->mutable_weight_filler() = from.weight_filler();
  if (!from.has_weight_filler()) {
    to->mutable_weight_filler()->set_type("xavier");
    to->mutable_weight_filler()->set_variance_norm(FillerParameter::AVERAGE);
  }
  return result;
}

// 64-bit FNV-1a. Stored models depend on it.
uint64_t Hash(const string& bytes) {
  uint64_t hash = 0xCBF29CE484222325u;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001B3u;
  return hash;
}

}  // namespace

template <typename Dtype>
void PerNodeDropLayer<Dtype>::LayerSetUp(const Blobs& bottom, const Blobs& top) {
  Validate(param());
  if (std::count(top.begin(), top.end(), bottom[0])) {
    LOG(FATAL) << "PerNodeDrop cannot work in place; give its top a new name";
  }
  drop_rate_.SetUp(this->layer_param_, param(), "drop_rate", param().drop_rate(),
                   param().has_drop_rate());
  if (is_fixed()) drop_rate_.Fix();

  dense_ = std::make_unique<InnerProductLayer<Dtype>>(
      AsInnerProduct(this->layer_param_, param().bias_term()));
  dense_->blobs() = this->blobs_;
  dense_->SetUp(bottom, {top[0]});
  this->blobs_ = dense_->blobs();
  this->param_propagate_down_.resize(this->blobs_.size(), true);

  if (!is_fixed() && !param().local_reparameterization()) return;
  const bool has_bias = is_fixed() && param().bias_term();
  derived_ =
      std::make_unique<InnerProductLayer<Dtype>>(AsInnerProduct(this->layer_param_, has_bias));
  derived_->blobs() = {boost::make_shared<Blob<Dtype>>(this->blobs_[0]->shape())};
  if (has_bias) derived_->blobs().push_back(this->blobs_[1]);
  derived_->SetUp(bottom, {&variance_});
}

template <typename Dtype>
void PerNodeDropLayer<Dtype>::Reshape(const Blobs& bottom, const Blobs& top) {
  const int axis = bottom[0]->CanonicalAxisIndex(param().axis());
  if (param().local_reparameterization() && axis > 1) {
    LOG(FATAL) << "local_reparameterization needs 2-D input, (batch, inputs), but with axis "
               << axis << " the steps of a sample would share a mask";
  }
  dense_->Reshape(bottom, {top[0]});
  const int batch = axis > 0 ? bottom[0]->shape(0) : 1, rows = bottom[0]->count(0, axis);
  const int units = param().num_output(), inputs = bottom[0]->count(axis);
  if (top.size() > 1) top[1]->Reshape({batch, units, inputs});

  // A fixed mask is that of one sample, with every row as a step.
  const int samples = is_fixed() ? 1 : batch;
  // What forward left behind does not fit another shape.
  if (samples != shape_.samples || rows != shape_.rows()) route_ = Route::kPlain;
  shape_ = {samples, rows / std::max(samples, 1), units, inputs};
}

template <typename Dtype>
kernels::PerNodeMask PerNodeDropLayer<Dtype>::Mask(uint64_t key, double rate) const {
  const bool drops = param().stir_type() == PerNodeDropParameter::DROP;
  return {key, rate, drops ? kernels::Stir::kDrop : kernels::Stir::kGaussian};
}

template <typename Dtype>
kernels::PerNodeMask PerNodeDropLayer<Dtype>::FixedMask() const {
  const uint64_t seed =
      param().has_mask_seed() ? param().mask_seed() : Hash(this->layer_param_.name());
  return Mask(seed, param().drop_rate());
}

template <typename Dtype>
void PerNodeDropLayer<Dtype>::WriteFixedMask(Dtype* mask) const {
  kernels::ApplyMask<Dtype>(FixedMask(), {1, shape_.units, shape_.inputs}, nullptr,
                            kernels::Write::kAssign, mask);
}

template <typename Dtype>
uint64_t PerNodeDropLayer<Dtype>::WeightsFingerprint() const {
  if (!is_fixed()) return 0;
  const float rate = param().drop_rate();
  uint32_t rate_bits;
  std::memcpy(&rate_bits, &rate, sizeof(rate));
  // The shape is left out: weights of another shape have an error of their own.
  const string identity = std::to_string(FixedMask().key) + " " + std::to_string(rate_bits) + " " +
                          std::to_string(param().stir_type());
  return Hash(identity) | 1;
}

template <typename Dtype>
typename PerNodeDropLayer<Dtype>::Route PerNodeDropLayer<Dtype>::ChooseRoute(double rate) const {
  if (rate == 0) return Route::kPlain;
  if (is_fixed() && shape_.rows() > kernels::kMostFusedFixedRows) return Route::kMaskedWeights;
  return param().local_reparameterization() ? Route::kLocalNoise : Route::kFused;
}

template <typename Dtype>
void PerNodeDropLayer<Dtype>::ReserveKeptBits() {
  using kernels::KeptBits;
  kept_groups_ = mask_.stir == kernels::Stir::kDrop ? KeptBits::GroupsWithinBudget(shape_) : 0;
  kept_words_.Reshape({static_cast<int>(kept_groups_ * KeptBits::GroupWords(shape_))});
}

template <typename Dtype>
template <class Device>
kernels::MaskedDense<Dtype> PerNodeDropLayer<Dtype>::Fused(const Blob<Dtype>& x) {
  uint32_t* words = kept_groups_ > 0 ? Device::MutableData(&kept_words_) : nullptr;
  return {mask_, shape_, {words, kept_groups_}, Device::Data(x), Device::Data(*this->blobs_[0])};
}

template <typename Dtype>
template <class Device>
void PerNodeDropLayer<Dtype>::ForwardOn(const Blobs& bottom, const Blobs& top) {
  const double rate = drop_rate_.ForForward();
  route_ = ChooseRoute(rate);
  if (route_ != Route::kPlain) mask_ = is_fixed() ? FixedMask() : Mask(caffe_rng_key(), rate);
  if (top.size() > 1) WriteMask<Device>(top[1]);
  if (top[0]->count() == 0) return;

  if (route_ == Route::kFused) {
    ReserveKeptBits();
    const Dtype* bias = param().bias_term() ? Device::Data(*this->blobs_[1]) : nullptr;
    Device::Forward(Fused<Device>(*bottom[0]), bias, Device::MutableData(top[0]));
  } else if (route_ == Route::kMaskedWeights) {
    Device::ApplyMask(mask_, {1, shape_.units, shape_.inputs}, Device::Data(*this->blobs_[0]),
                      kernels::Write::kAssign, Device::MutableData(derived_->blobs()[0].get()));
    derived_->Forward(bottom, {top[0]});
  } else {
    dense_->Forward(bottom, {top[0]});
    if (route_ == Route::kLocalNoise) AddLocalNoise<Device>(*bottom[0], top[0]);
  }
}

template <typename Dtype>
template <class Device>
void PerNodeDropLayer<Dtype>::BackwardOn(const Blobs& top, bool want_dx, const Blobs& bottom) {
  if (top[0]->count() == 0) return;
  const bool want_dweights = this->param_propagate_down_[0];
  const bool is_masked = route_ == Route::kFused || route_ == Route::kMaskedWeights;
  const bool want_dbias = param().bias_term() && this->param_propagate_down(1);
  dense_->set_param_propagate_down(0, want_dweights && !is_masked);
  dense_->set_param_propagate_down(1, want_dbias && route_ != Route::kFused);
  dense_->Backward({top[0]}, {want_dx && !is_masked}, bottom);

  Dtype* dweights = want_dweights ? Device::MutableDiff(this->blobs_[0].get()) : nullptr;
  if (route_ == Route::kFused) {
    Device::Backward(Fused<Device>(*bottom[0]), Device::Diff(*top[0]),
                     want_dx ? Device::MutableDiff(bottom[0]) : nullptr, dweights);
    if (!want_dbias) return;
    Device::AddBiasGradient(shape_, Device::Diff(*top[0]),
                            Device::MutableDiff(this->blobs_[1].get()));
  } else if (route_ == Route::kMaskedWeights) {
    const Dtype* dmasked = DerivedBackward<Device>(top[0], want_dx, bottom[0]);
    if (!want_dweights) return;
    Device::ApplyMask(mask_, {1, shape_.units, shape_.inputs}, dmasked, kernels::Write::kAdd,
                      dweights);
  } else if (route_ == Route::kLocalNoise) {
    AddLocalNoiseDiffs<Device>(*top[0], want_dx, dweights, bottom[0]);
  }
}

template <typename Dtype>
template <class Device>
const Dtype* PerNodeDropLayer<Dtype>::DerivedBackward(Blob<Dtype>* top, bool want_dx,
                                                      Blob<Dtype>* bottom) {
  const bool want_dweights = this->param_propagate_down_[0];
  Blob<Dtype>* weights = derived_->blobs()[0].get();
  if (want_dweights) Device::Fill(weights->count(), 0, Device::MutableDiff(weights));
  derived_->set_param_propagate_down(0, want_dweights);
  derived_->set_param_propagate_down(1, false);
  derived_->Backward({top}, {want_dx}, {bottom});
  return want_dweights ? Device::Diff(*weights) : nullptr;
}

template <typename Dtype>
template <class Device>
void PerNodeDropLayer<Dtype>::AddLocalNoise(const Blob<Dtype>& x, Blob<Dtype>* y) {
  const auto square = [](const Blob<Dtype>& from, Blob<Dtype>* to) {
    to->ReshapeLike(from);
    const Dtype* values = Device::Data(from);
    Device::ForEach(from.count(),
                    kernels::SetProduct<Dtype>{values, values, Device::MutableData(to)});
  };
  square(x, &squares_);
  square(*this->blobs_[0], derived_->blobs()[0].get());
  derived_->Forward({&squares_}, {&variance_});
  slope_.ReshapeLike(*y);
  Dtype* factors = Device::MutableData(&slope_);
  Device::ApplyMask(mask_, {1, shape_.samples, shape_.units}, nullptr, kernels::Write::kAssign,
                    factors);
  Device::ForEach(y->count(), kernels::AddLocalNoise<Dtype>{Device::Data(variance_), factors,
                                                            Device::MutableData(y)});
}

template <typename Dtype>
template <class Device>
void PerNodeDropLayer<Dtype>::AddLocalNoiseDiffs(const Blob<Dtype>& y, bool want_dx,
                                                 Dtype* dweights, Blob<Dtype>* x) {
  using AddProduct = kernels::AddProduct<Dtype>;
  // The slope is by half the variance, which cancels the 2 in the derivatives of x^2 and W^2.
  Device::ForEach(y.count(), kernels::SetProduct<Dtype>{Device::Diff(y), Device::Data(slope_),
                                                        Device::MutableDiff(&variance_)});
  const Dtype* dsquared = DerivedBackward<Device>(&variance_, want_dx, &squares_);
  const Blob<Dtype>& weights = *this->blobs_[0];
  if (dweights)
    Device::ForEach(weights.count(), AddProduct{dsquared, Device::Data(weights), dweights});
  if (!want_dx) return;
  Device::ForEach(x->count(),
                  AddProduct{Device::Diff(squares_), Device::Data(*x), Device::MutableDiff(x)});
}

template <typename Dtype>
template <class Device>
void PerNodeDropLayer<Dtype>::WriteMask(Blob<Dtype>* masks) const {
  if (masks->count() == 0) return;
  Dtype* values = Device::MutableData(masks);
  if (route_ == Route::kPlain || route_ == Route::kLocalNoise) {
    return Device::Fill(masks->count(), 1, values);
  }
  const kernels::MaskShape drawn = {is_fixed() ? 1 : masks->shape(0), shape_.units, shape_.inputs};
  for (int sample = 0; sample < masks->shape(0); sample += drawn.samples) {
    Device::ApplyMask(mask_, drawn, nullptr, kernels::Write::kAssign,
                      values + sample * masks->count(1));
  }
}

template <typename Dtype>
void PerNodeDropLayer<Dtype>::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  ForwardOn<per_node_drop::Cpu<Dtype>>(bottom, top);
}

template <typename Dtype>
void PerNodeDropLayer<Dtype>::Backward_cpu(const Blobs& top, const vector<bool>& propagate_down,
                                           const Blobs& bottom) {
  BackwardOn<per_node_drop::Cpu<Dtype>>(top, propagate_down[0], bottom);
}

#ifdef CPU_ONLY
STUB_GPU(PerNodeDropLayer);
#else
template <typename Dtype>
void PerNodeDropLayer<Dtype>::Forward_gpu(const Blobs& bottom, const Blobs& top) {
  ForwardOn<per_node_drop::Gpu<Dtype>>(bottom, top);
  CUDA_POST_KERNEL_CHECK;
}

template <typename Dtype>
void PerNodeDropLayer<Dtype>::Backward_gpu(const Blobs& top, const vector<bool>& propagate_down,
                                           const Blobs& bottom) {
  BackwardOn<per_node_drop::Gpu<Dtype>>(top, propagate_down[0], bottom);
  CUDA_POST_KERNEL_CHECK;
}
#endif

INSTANTIATE_CLASS(PerNodeDropLayer);
REGISTER_LAYER_CLASS(PerNodeDrop);

}  // namespace caffe
