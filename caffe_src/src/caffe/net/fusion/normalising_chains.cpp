// The chains with BatchNorm and Scale in them, and MVN.

#include <cmath>

#include "caffe/kernels/normalization/channel_affine.hpp"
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
  float eps() const { return norm_->layer_param().batch_norm_param().eps(); }

  // Sets the coefficients to the layers' current ones, as far as they are not measured.
  void ReadCoefficients(int channels) {
    const auto read = [channels](const Weights& from, float otherwise, vector<float>* to) {
      if (!from.layer) return to->assign(channels, otherwise);
      to->assign(from.blob().cpu_data(), from.blob().cpu_data() + channels);
    };
    read(gamma_, 1, &gammas_);
    read(beta_, 0, &betas_);
    means_.assign(channels, 0);
    variances_.resize(channels);
    inverses_.assign(channels, 1);
    if (!norm_ || measures()) return;
    const float count = norm_->blobs()[2]->cpu_data()[0], share = count == 0 ? 0 : 1 / count;
    const float *means = norm_->blobs()[0]->cpu_data(), *variances = norm_->blobs()[1]->cpu_data();
    const float floor = eps();
    for (int c = 0; c < channels; ++c) {
      means_[c] = share * means[c];
      inverses_[c] = 1 / std::sqrt(share * variances[c] + floor);
    }
  }

  struct Weights {
    Layer<float>* layer = nullptr;
    int index = 0;

    Blob<float>& blob() const { return *layer->blobs()[index]; }
    float* WantedDiff() const {
      return layer && layer->param_propagate_down(index) ? blob().mutable_cpu_diff() : nullptr;
    }
  };

  Layer<float>* norm_ = nullptr;
  Weights gamma_, beta_;
  int before_relu_ = 0;
  float slope_ = 1;
  vector<float> means_, variances_, inverses_, gammas_, betas_;
};

class AffineChain : public NormalisingChain {
 public:
  AffineChain(const Net<float>& net, int first) : NormalisingChain(net, first) {
    mvn_ = Take("MVN");
    before_relu_ = last + 1;
    if (!mvn_) TakeNormalisation(true);
  }

  bool Forward() override {
    const Blob<float>& x = *bottom()[0];
    affine_ = Describe(x);
    ReadCoefficients(affine_.channels);
    affine_.mean = means_.data(), affine_.variance = variances_.data();
    affine_.inverse = inverses_.data(), affine_.gamma = gammas_.data(),
    affine_.beta = betas_.data();
    saved_.ReshapeLike(x);
    float* saved = in_place() && runs_backward() ? saved_.mutable_cpu_data() : nullptr;
    kernels::ChannelAffineForward(affine_, x.cpu_data(), top()[0]->mutable_cpu_data(), saved);
    if (measures()) GatherStatistics();
    return true;
  }

  bool Backward() override {
    if (!has_input()) return false;
    float* dy = top()[0]->mutable_cpu_diff();
    // Out of place, the top shows what the layers after the first have made of its gradient.
    float* inner = !in_place() && last > first ? dy : nullptr;
    kernels::ChannelAffineBackward(
        affine_, input()->cpu_data(), dy,
        {BottomDiff(0), inner, norm_ != nullptr, gamma_.WantedDiff(), beta_.WantedDiff()});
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

  kernels::ChannelAffine Describe(const Blob<float>& x) const {
    kernels::ChannelAffine affine = {};
    affine.slope = slope_;
    if (mvn_) {
      const MVNParameter& param = mvn_->layer_param().mvn_param();
      affine.batch = 1;
      affine.channels = x.num() * (param.across_channels() ? 1 : x.channels());
      affine.measure = param.normalize_variance() ? Measure::kDeviation : Measure::kMean;
      affine.eps = param.eps();
    } else {
      affine.batch = x.shape(0), affine.channels = x.shape(1);
      if (measures()) affine.measure = Measure::kVariance, affine.eps = eps();
    }
    affine.pixels = x.count() / affine.batch / affine.channels;
    return affine;
  }

  // BatchNorm's blobs hold decaying sums of the mean, of the unbiased variance and of 1.
  void GatherStatistics() const {
    const float keep = norm_->layer_param().batch_norm_param().moving_average_fraction();
    const float samples = affine_.batch * affine_.pixels,
                unbias = samples > 1 ? samples / (samples - 1) : 1;
    const auto& sums = norm_->blobs();
    float *means = sums[0]->mutable_cpu_data(), *variances = sums[1]->mutable_cpu_data();
    for (int c = 0; c < affine_.channels; ++c) {
      means[c] = keep * means[c] + means_[c];
      variances[c] = keep * variances[c] + unbias * variances_[c];
    }
    float& count = *sums[2]->mutable_cpu_data();
    count = keep * count + 1;
  }

  Layer<float>* mvn_;
  kernels::ChannelAffine affine_ = {};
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

  bool Forward() override {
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
      ReadCoefficients(shape->out_channels);
      for (int c = 0; c < shape->out_channels; ++c) {
        gammas_[c] *= inverses_[c];
        betas_[c] += ((args.bias ? args.bias[c] : 0) - means_[c]) * gammas_[c];
      }
      args.scale = gammas_.data(), args.bias = betas_.data();
    }
    kernels::ConvolutionForward(*shape, args);
    return true;
  }

  void Unfuse() override {
    if (folds() && runs_backward()) Replay(bottom()[0], before_relu_);
  }

 private:
  bool folds() const { return before_relu_ > first + 1; }

  BaseConvolutionLayer<float>* convolution_;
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
