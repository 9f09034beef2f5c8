// The layers that only add, copy or map their values.

#include "caffe/kernels/elementwise/curves.hpp"
#include "caffe/kernels/elementwise/sums.hpp"
#include "caffe/net/fusion/chain.hpp"

namespace caffe {
namespace {

// A sum of blobs and its ReLU, or a Split, which sums in backward.
class SumChain : public Chain {
 public:
  SumChain(const Net<float>& net, int first) : Chain(net, first), splits_(Take("Split")) {
    if (splits_ || param().operation() != EltwiseParameter::SUM) return;
    if (Take("Eltwise", 0)) slope_ = TakeRelu();
  }

  bool Forward() override {
    if (splits_) return true;  // Its Reshape has shared the data.
    vector<kernels::Term<const float*>> terms;
    for (size_t i = 0; i < bottom().size(); ++i) terms.push_back({Data(*bottom()[i]), Factor(i)});
    CAFFE_CALL_BY_MODE(kernels::WeightedSum, top()[0]->count(), terms, slope_,
                       MutableData(*top()[0]));
    return true;
  }

  bool RunsOnGpu() const override {
    return std::max(bottom().size(), top().size()) <= kernels::kMostTermsGpu;
  }

  bool Backward() override {
    Blob<float>& y = *top()[0];
    if (splits_) {
      vector<kernels::Term<const float*>> terms;
      for (const Blob<float>* copy : top()) terms.push_back({Diff(*copy), 1});
      if (float* diff = BottomDiff(0))
        CAFFE_CALL_BY_MODE(kernels::WeightedSum, y.count(), terms, 1, diff);
      return true;
    }
    vector<kernels::Term<float*>> diffs;
    for (size_t i = 0; i < bottom().size(); ++i) {
      if (float* diff = BottomDiff(i)) diffs.push_back({diff, Factor(i)});
    }
    CAFFE_CALL_BY_MODE(kernels::WeightedSumBackward, y.count(), Data(y), slope_, MutableDiff(y),
                       diffs);
    return true;
  }

 private:
  const EltwiseParameter& param() const { return layer(first).layer_param().eltwise_param(); }
  float Factor(int index) const { return param().coeff_size() ? param().coeff(index) : 1; }

  const bool splits_;
  float slope_ = 1;
};

// Concat, or Slice, which is its mirror image.
class CopyChain : public Chain {
 public:
  CopyChain(const Net<float>& net, int first)
      : Chain(net, first), joins_(bottom().size() > 1 && Take("Concat", 0)) {
    if (!joins_ && top().size() > 1) Take("Slice");
  }

  bool Forward() override { return Copy(false), true; }
  bool Backward() override { return Copy(true), true; }

 private:
  void Copy(bool diffs) const {
    Blob<float>& whole = *(joins_ ? top() : bottom())[0];
    const Blobs& parts = joins_ ? bottom() : top();
    const auto values = [diffs](Blob<float>& blob) {
      return diffs ? blob.mutable_cpu_diff() : blob.mutable_cpu_data();
    };
    const auto read = [diffs](const Blob<float>& blob) {
      return diffs ? blob.cpu_diff() : blob.cpu_data();
    };
    // The first axis on which a part differs from the whole.
    const auto differs =
        std::mismatch(whole.shape().begin(), whole.shape().end(), parts[0]->shape().begin());
    const size_t rows = whole.count(0, (differs.first - whole.shape().begin()) % whole.num_axes());
    const size_t stride = whole.count() / rows;
    for (size_t i = 0, offset = 0; i < parts.size(); offset += parts[i++]->count() / rows) {
      if (diffs && !BottomDiff(joins_ ? i : 0)) continue;
      const size_t length = parts[i]->count() / rows;
      if (joins_ != diffs) {
        kernels::CopyRows(rows, length, read(*parts[i]), length, values(whole) + offset, stride);
      } else {
        kernels::CopyRows(rows, length, read(whole) + offset, stride, values(*parts[i]), length);
      }
    }
  }

  const bool joins_;
};

class CurveChain : public Chain {
 public:
  CurveChain(const Net<float>& net, int first) : Chain(net, first) {
    using kernels::Curve;
    const LayerParameter& param = layer(first).layer_param();
    const std::pair<const char*, Curve> curves[] = {
        {"Sigmoid", {Curve::kSigmoid, 0}},
        {"TanH", {Curve::kTanH, 0}},
        {"ELU", {Curve::kElu, param.elu_param().alpha()}},
        {"Swish", {Curve::kSwish, param.swish_param().beta()}},
        {"AbsVal", {Curve::kAbs, 0}},
        {"Clip", {Curve::kClip, param.clip_param().min(), param.clip_param().max()}},
        {"Power", {Curve::kLine, param.power_param().scale(), param.power_param().shift()}},
        {"BNLL", {Curve::kSoftplus, 0}}};
    if (param.power_param().power() != 1) return;
    for (const auto& [type, curve] : curves) {
      if (last < first && Take(type)) curve_ = curve;
    }
  }

  bool Forward() override {
    kernels::CurveForward(curve_, top()[0]->count(), bottom()[0]->cpu_data(),
                          top()[0]->mutable_cpu_data());
    return true;
  }

  bool Backward() override {
    const Blob<float>& y = *top()[0];
    if (float* diff = BottomDiff(0)) {
      kernels::CurveBackward(curve_, y.count(), bottom()[0]->cpu_data(), y.cpu_data(), y.cpu_diff(),
                             diff);
    }
    return true;
  }

  void Unfuse() override {
    if (curve_.kind == kernels::Curve::kSwish && runs_backward()) Replay(bottom()[0], first + 1);
  }

 private:
  kernels::Curve curve_ = {};
};

}  // namespace

std::shared_ptr<Chain> MakeSumChain(const Net<float>& net, int first) {
  return std::make_shared<SumChain>(net, first);
}

std::shared_ptr<Chain> MakeCopyChain(const Net<float>& net, int first) {
  return std::make_shared<CopyChain>(net, first);
}

std::shared_ptr<Chain> MakeCurveChain(const Net<float>& net, int first) {
  return std::make_shared<CurveChain>(net, first);
}

}  // namespace caffe
