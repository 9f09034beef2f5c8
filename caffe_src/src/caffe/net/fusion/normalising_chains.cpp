// The chains with BatchNorm and Scale in them, and MVN.

#include "caffe/gpu/workspace.hpp"
#include "caffe/kernels/normalization/channel_affine.hpp"
#include "caffe/layers/cudnn_conv_layer.hpp"
#include "caffe/layers/fast_convolution.hpp"
#include "caffe/net/fusion/chain.hpp"

namespace caffe {
namespace {

using Measure = kernels::ChannelAffine::Measure;

// BatchNorm, Scale or Bias, and ReLU. Each may be missing.
class NormalisingChain : public Chain {
 protected:
  using Chain::Chain;

  void TakeNormalisation(bool may_measure) {
    if ((norm_ = Take("BatchNorm")) && measures() && !may_measure) norm_ = nullptr, --last;
    Layer<float>* affine = Take("Scale");
    const bool scales = affine;
    if (!affine) affine = Take("Bias");
    if (affine) {
      const LayerParameter& param = affine->layer_param();
      const int axis = scales ? param.scale_param().axis() : param.bias_param().axis();
      const auto& blobs = affine->blobs();
      if (axis != 1 || blobs[0]->num_axes() != 1) {
        --last;
      } else {
        if (scales) gamma_ = {affine, 0};
        if (!scales || blobs.size() > 1) beta_ = {affine, scales};
      }
    }
    before_relu_ = last + 1;
    slope_ = TakeRelu();
  }

  bool measures() const {
    if (!norm_) return false;
    const LayerParameter& param = norm_->layer_param();
    const BatchNormParameter& norm = param.batch_norm_param();
    return norm.has_use_global_stats() ? !norm.use_global_stats() : param.phase() == TRAIN;
  }

  // Of the layers' input x. It has the layers' current weights, and room for the statistics.
  kernels::ChannelAffine Describe(const Blob<float>& x) {
    kernels::ChannelAffine affine = {x.shape(0), x.num_axes() > 1 ? x.shape(1) : 1};
    affine.slope = slope_;
    if (norm_) affine.eps = norm_->layer_param().batch_norm_param().eps();
    if (measures()) affine.measure = Measure::kVariance;
    if (mvn_) {
      const MVNParameter& param = mvn_->layer_param().mvn_param();
      affine.batch = 1;
      affine.channels = x.num() * (param.across_channels() ? 1 : x.channels());
      affine.measure = param.normalize_variance() ? Measure::kDeviation : Measure::kMean;
      affine.eps = param.eps();
    }
    const int channels = affine.channels;
    affine.pixels = x.count() / affine.batch / channels;
    moments_.Reshape({3, channels});
    affine.mean = MutableData(moments_);
    affine.variance = affine.mean + channels, affine.inverse = affine.variance + channels;
    affine.gamma = gamma_.Values(channels, 1), affine.beta = beta_.Values(channels, 0);
    return affine;
  }

  kernels::RunningStatistics Statistics() const {
    if (!norm_) return {};
    const auto sums = [&](int i) {
      Blob<float>& blob = *norm_->blobs()[i];
      return measures() ? MutableData(blob) : const_cast<float*>(Data(blob));
    };
    return {sums(0), sums(1), sums(2),
            norm_->layer_param().batch_norm_param().moving_average_fraction()};
  }

  // `y` may be `x`.
  void Normalise(const Blob<float>& x, Blob<float>& y, float* saved_x) {
    const kernels::ChannelAffine affine = Describe(x);
    const kernels::RunningStatistics statistics = Statistics();
#ifndef CPU_ONLY
    if (OnGpu()) {
      kernels::ChannelAffineForwardGpu(affine, statistics, x.gpu_data(), y.mutable_gpu_data(),
                                       saved_x, Workspace(affine));
      return CheckLaunches();
    }
#endif
    const bool measured = affine.measure != Measure::kNothing;
    for (int c = 0; !measured && c < affine.channels; ++c) statistics.Read(affine, c);
    kernels::ChannelAffineForward(affine, x.cpu_data(), y.mutable_cpu_data(), saved_x);
    for (int c = 0; measured && c < affine.channels; ++c) statistics.Add(affine, c);
  }

#ifndef CPU_ONLY
  static float* Workspace(const kernels::ChannelAffine& affine) {
    return GpuWorkspace<float>(kernels::ChannelAffineWorkspaceFloatsGpu(affine));
  }
#endif

  struct Weights {
    Layer<float>* layer = nullptr;
    int index = 0;
    vector<float> stand_in;

    Blob<float>& blob() const { return *layer->blobs()[index]; }
    const float* Values(int channels, float otherwise) {
      if (layer) return Data(blob());
      stand_in.resize(channels, otherwise);
      return OnGpu() ? nullptr : stand_in.data();
    }
    float* WantedDiff() const {
      return layer && layer->param_propagate_down(index) ? MutableDiff(blob()) : nullptr;
    }
  };

  Layer<float>*norm_ = nullptr, *mvn_ = nullptr;
  Weights gamma_, beta_;
  int before_relu_ = 0;
  float slope_ = 1;
  Blob<float> moments_;  // The mean, the variance and the inverse of each channel.
};

class AffineChain : public NormalisingChain {
 public:
  AffineChain(const Net<float>& net, int first) : NormalisingChain(net, first) {
    mvn_ = Take("MVN");
    before_relu_ = last + 1;
    if (!mvn_) TakeNormalisation(true);
  }

  bool Forward() override {
    saved_.ReshapeLike(*bottom()[0]);
    Normalise(*bottom()[0], *top()[0],
              in_place() && runs_backward() ? MutableData(saved_) : nullptr);
    return true;
  }

  bool RunsOnGpu() const override { return true; }

  bool Backward() override {
    if (!has_input()) return false;
    const kernels::ChannelAffine affine = Describe(*input());
    float* dy = MutableDiff(*top()[0]);
    // Out of place, the top shows what the layers after the first have made of its gradient.
    float* inner = !in_place() && last > first ? dy : nullptr;
    const kernels::ChannelAffineDiffs diffs = {BottomDiff(0), inner, norm_ != nullptr,
                                               gamma_.WantedDiff(), beta_.WantedDiff()};
#ifndef CPU_ONLY
    if (OnGpu()) {
      kernels::ChannelAffineBackwardGpu(affine, input()->gpu_data(), dy, diffs, Workspace(affine));
      return CheckLaunches(), true;
    }
#endif
    kernels::ChannelAffineBackward(affine, input()->cpu_data(), dy, diffs);
    return true;
  }

  void Unfuse() override {
    if (has_input()) Replay(input(), before_relu_);
  }

 private:
  Blob<float>* input() { return in_place() ? &saved_ : bottom()[0]; }
  bool has_input() const {
    return runs_backward() && saved_.shape() == bottom()[0]->shape() &&
           saved_.count() == top()[0]->count();
  }

  Blob<float> saved_;
};

// Scale by a second bottom that has a factor for each image and channel, as in squeeze and
// excitation.
class GateChain : public Chain {
 public:
  GateChain(const Net<float>& net, int first) : Chain(net, first) {
    const ScaleParameter& param = layer(first).layer_param().scale_param();
    if (param.axis() == 0 && !param.bias_term()) Take("Scale", 2);
  }

  bool Forward() override {
    const bool saves = in_place() && runs_backward();
    saved_.ReshapeLike(*bottom()[0]);
    kernels::ChannelAffineForward(Describe(), bottom()[0]->cpu_data(), top()[0]->mutable_cpu_data(),
                                  saves ? saved_.mutable_cpu_data() : nullptr);
    return true;
  }

  bool Backward() override {
    if (saved_.shape() != top()[0]->shape()) return false;
    float* factors = BottomDiff(1);
    if (factors) std::fill_n(factors, bottom()[1]->count(), 0.0f);
    kernels::ChannelAffineBackward(Describe(), (in_place() ? &saved_ : bottom()[0])->cpu_data(),
                                   top()[0]->cpu_diff(),
                                   {BottomDiff(0), nullptr, false, factors, nullptr});
    return true;
  }

  void Unfuse() override {
    if (in_place() && runs_backward() && saved_.shape() == top()[0]->shape())
      Replay(&saved_, first + 1);
  }

 private:
  kernels::ChannelAffine Describe() {
    const int channels = bottom()[1]->count();
    zeros_.resize(channels, 0);
    ones_.resize(channels, 1);
    return {1,
            channels,
            size_t(top()[0]->count() / channels),
            Measure::kNothing,
            0,
            zeros_.data(),
            zeros_.data(),
            ones_.data(),
            bottom()[1]->cpu_data(),
            zeros_.data(),
            1};
  }

  vector<float> zeros_, ones_;
  Blob<float> saved_;
};

// A convolution that finishes its sums with the layers after it. In TRAIN that is only a ReLU,
// since the others would need their input for every backward pass.
class ConvolutionChain : public NormalisingChain {
 public:
  ConvolutionChain(const Net<float>& net, int first) : NormalisingChain(net, first) {
    convolution_ = dynamic_cast<BaseConvolutionLayer<float>*>(Take("Convolution"));
    before_relu_ = last + 1;
    if (convolution_ && convolution_->layer_param().convolution_param().axis() == 1) {
      if (net.phase() == TEST) TakeNormalisation(false);
      if (net.phase() == TRAIN) slope_ = TakeRelu();
    }
    if (last == first) --last;
  }

#ifdef USE_CUDNN
  bool RunsOnGpu() const override { return cudnn(); }

  bool Backward() override {
    return OnGpu() && !folds() &&
           cudnn()->BackwardRectified(top(), net_.bottom_need_backward()[first], bottom(), slope_);
  }
#endif

  bool Forward() override {
#ifdef USE_CUDNN
    if (OnGpu()) {
      if (!cudnn()->ForwardRectified(bottom(), top(), folds() ? 1 : slope_)) return false;
      if (folds()) Normalise(*top()[0], *top()[0], nullptr);
      return true;
    }
#endif
    const auto shape = FastConvolution::Shape(*convolution_);
    if (!shape) return false;
    const auto& blobs = convolution_->blobs();
    kernels::ConvolutionForwardArgs args = {bottom()[0]->cpu_data(),
                                            blobs[0]->cpu_data(),
                                            blobs.size() > 1 ? blobs[1]->cpu_data() : nullptr,
                                            top()[0]->mutable_cpu_data(),
                                            nullptr,
                                            slope_,
                                            FastConvolution::Kept(*convolution_)};
    if (folds()) {
      const kernels::ChannelAffine affine = Describe(*top()[0]);
      const kernels::RunningStatistics statistics = Statistics();
      scales_.resize(affine.channels), biases_.resize(affine.channels);
      for (int c = 0; c < affine.channels; ++c) {
        statistics.Read(affine, c);
        scales_[c] = affine.gamma[c] * affine.inverse[c];
        biases_[c] =
            affine.beta[c] + ((args.bias ? args.bias[c] : 0) - affine.mean[c]) * scales_[c];
      }
      args.scale = scales_.data(), args.bias = biases_.data();
    }
    kernels::ConvolutionForward(*shape, args);
    return true;
  }

  void Unfuse() override {
    if (folds() && runs_backward()) Replay(bottom()[0], before_relu_);
  }

 private:
  bool folds() const { return before_relu_ > first + 1; }
#ifdef USE_CUDNN
  CuDNNConvolutionLayer<float>* cudnn() const {
    return dynamic_cast<CuDNNConvolutionLayer<float>*>(convolution_);
  }
#endif

  BaseConvolutionLayer<float>* convolution_;
  vector<float> scales_, biases_;
};

}  // namespace

std::shared_ptr<Chain> MakeAffineChain(const Net<float>& net, int first) {
  return std::make_shared<AffineChain>(net, first);
}

std::shared_ptr<Chain> MakeGateChain(const Net<float>& net, int first) {
  return std::make_shared<GateChain>(net, first);
}

std::shared_ptr<Chain> MakeConvolutionChain(const Net<float>& net, int first) {
  return std::make_shared<ConvolutionChain>(net, first);
}

}  // namespace caffe
