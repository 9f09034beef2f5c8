// Convolution by oneDNN. It wants its own layouts, so the batch passes in chunks small enough for
// the rearranged copies to stay in the cache. The copying also rounds to bfloat16.

#include <omp.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <optional>

#include "caffe/kernels/common/workspace.hpp"
#include "caffe/kernels/convolution/cpu/algorithms.hpp"
#include "caffe/kernels/convolution/kept_weights.hpp"
#include "caffe/kernels/gemm/cpu/onednn_engine.hpp"

namespace caffe::kernels {
namespace {

using dnnl::memory;
using Tag = memory::format_tag;

constexpr size_t kChunkFloatsPerThread = 256 << 10;
constexpr size_t kMaxCachedPlans = 256;

// oneDNN 3 dropped the separate operation descriptor and moved the engine to the front.
template <typename Primitive, typename... Args>
typename Primitive::primitive_desc Describe(const dnnl::convolution_forward::primitive_desc* hint,
                                            const Args&... args) {
  constexpr bool kForward = std::is_same_v<Primitive, dnnl::convolution_forward>;
#if DNNL_VERSION_MAJOR >= 3
  if constexpr (kForward) return {Cpu(), args...};
  if constexpr (!kForward) return {Cpu(), args..., *hint};
#else
  if constexpr (kForward) return {typename Primitive::desc(args...), Cpu()};
  if constexpr (!kForward) return {typename Primitive::desc(args...), Cpu(), *hint};
#endif
}

// A tensor in Caffe's layout and in that of a primitive.
class Operand {
 public:
  Operand(const memory::desc& plain, const memory::desc& native, bool is_result)
      : plain_(plain, Cpu(), nullptr), native_(native, Cpu(), nullptr) {
    if (plain == native) return;
    reorder_ = is_result ? dnnl::reorder(native_, plain_) : dnnl::reorder(plain_, native_);
  }

  size_t scratch_size() const {
    return reorder_ ? CeilDiv(native_.get_desc().get_size(), sizeof(float)) : 0;
  }

  const memory& Bind(const float* data, float* scratch) {
    plain_.set_data_handle(const_cast<float*>(data));
    native_.set_data_handle(reorder_ ? scratch : const_cast<float*>(data));
    return native_;
  }

  const memory& Load(const float* data, float* scratch, const dnnl::stream& stream) {
    Bind(data, scratch);
    if (reorder_) reorder_->execute(stream, plain_, native_);
    return native_;
  }

  // The same, from a rearranged copy that outlives the call.
  const memory& LoadKept(const float* data, KeptWeights& kept, const dnnl::stream& stream) {
    const auto form = kept.Find(&kOneDnnConvolution, id_, scratch_size());
    return form.is_new ? Load(data, form.values, stream) : Bind(data, form.values);
  }

  void Save(const dnnl::stream& stream) {
    if (reorder_) reorder_->execute(stream, native_, plain_);
  }

 private:
  static inline std::atomic<uint64_t> made_ = 0;
  uint64_t id_ = ++made_;
  memory plain_, native_;
  std::optional<dnnl::reorder> reorder_;
};

// A primitive with its two operands and its result.
struct Pass {
  dnnl::primitive primitive;
  Operand first, second, result;
};

// The passes for one chunk of a batch, each made on first use.
class Plan {
 public:
  Plan(const ConvolutionShape& s, bool has_bias)
      : input_dims_{s.batch, s.in_channels, s.y.input, s.x.input},
        output_dims_{s.batch, s.out_channels, s.y.output(), s.x.output()},
        weight_dims_{s.out_channels / s.groups, s.in_channels / s.groups, s.y.kernel, s.x.kernel},
        strides_{s.y.stride, s.x.stride},
        gaps_{s.y.dilation - 1, s.x.dilation - 1},
        pads_{s.y.pad, s.x.pad},
        factors_(s.mixed ? memory::data_type::bf16 : memory::data_type::f32) {
    if (s.groups > 1) weight_dims_.insert(weight_dims_.begin(), s.groups);
    input_ = Floats(input_dims_, Tag::nchw);
    output_ = Floats(output_dims_, Tag::nchw);
    weights_ = Floats(weight_dims_, s.groups > 1 ? Tag::goihw : Tag::oihw);
    if (has_bias) bias_ = Floats({s.out_channels}, Tag::x);
    description_ = Describe<dnnl::convolution_forward>(
        nullptr, dnnl::prop_kind::forward_training, kDirect, Factors(input_dims_),
        Factors(weight_dims_), bias_, Floats(output_dims_), strides_, gaps_, pads_, pads_);
  }

  memory Bias(const float* data) const { return {bias_, Cpu(), const_cast<float*>(data)}; }

  // (input, weights) to output.
  Pass& Forward() {
    if (forward_) return *forward_;
    return forward_.emplace(Pass{dnnl::convolution_forward(description_),
                                 {input_, description_.src_desc(), false},
                                 {weights_, description_.weights_desc(), false},
                                 {output_, description_.dst_desc(), true}});
  }

  // (output gradient, weights) to input gradient.
  Pass& InputGradient() {
    if (input_gradient_) return *input_gradient_;
    const auto chosen = Describe<dnnl::convolution_backward_data>(
        &description_, kDirect, Floats(input_dims_), Factors(weight_dims_), Factors(output_dims_),
        strides_, gaps_, pads_, pads_);
    return input_gradient_.emplace(Pass{dnnl::convolution_backward_data(chosen),
                                        {output_, chosen.diff_dst_desc(), false},
                                        {weights_, chosen.weights_desc(), false},
                                        {input_, chosen.diff_src_desc(), true}});
  }

  // (input, output gradient) to weight gradient.
  Pass& WeightGradient() {
    if (weight_gradient_) return *weight_gradient_;
    const auto chosen = Describe<dnnl::convolution_backward_weights>(
        &description_, kDirect, Factors(input_dims_), Floats(weight_dims_), bias_,
        Factors(output_dims_), strides_, gaps_, pads_, pads_);
    return weight_gradient_.emplace(Pass{dnnl::convolution_backward_weights(chosen),
                                         {input_, chosen.src_desc(), false},
                                         {output_, chosen.diff_dst_desc(), false},
                                         {weights_, chosen.diff_weights_desc(), true}});
  }

 private:
  static constexpr auto kDirect = dnnl::algorithm::convolution_direct;

  static memory::desc Floats(const memory::dims& dims, Tag tag = Tag::any) {
    return {dims, memory::data_type::f32, tag};
  }

  memory::desc Factors(const memory::dims& dims) const { return {dims, factors_, Tag::any}; }

  memory::dims input_dims_, output_dims_, weight_dims_, strides_, gaps_, pads_;
  memory::data_type factors_;
  memory::desc input_, output_, weights_, bias_;
  dnnl::convolution_forward::primitive_desc description_;
  std::optional<Pass> forward_, input_gradient_, weight_gradient_;
};

Plan& FindPlan(const ConvolutionShape& s, bool has_bias) {
  thread_local std::map<std::array<int, 17>, Plan> plans;
  if (plans.size() > kMaxCachedPlans) plans.clear();
  const std::array<int, 17> key = {s.batch,      s.groups,     s.in_channels, s.out_channels,
                                   s.y.input,    s.y.kernel,   s.y.stride,    s.y.pad,
                                   s.y.dilation, s.x.input,    s.x.kernel,    s.x.stride,
                                   s.x.pad,      s.x.dilation, has_bias,      omp_get_max_threads(),
                                   s.mixed};
  return plans.try_emplace(key, s, has_bias).first->second;
}

// Calls run(plan, first image, end image, images per chunk) for the whole chunks and for the rest.
template <typename Run>
void ForEachChunkSize(ConvolutionShape shape, bool has_bias, Run run) {
  const int batch = shape.batch, threads = omp_get_max_threads();
  // Every chunk passes over the weights once more, so it must not be small beside them.
  const size_t floats = std::max(kChunkFloatsPerThread, 2 * shape.weight_count());
  const size_t per_thread = CeilDiv(floats, shape.input_size() + shape.output_size());
  const int chunk = std::min<size_t>(batch, threads * per_thread), whole = batch / chunk * chunk;
  shape.batch = chunk;
  run(FindPlan(shape, has_bias), 0, whole, chunk);
  shape.batch = batch - whole;
  if (shape.batch > 0) run(FindPlan(shape, has_bias), whole, batch, shape.batch);
}

void Forward(const ConvolutionShape& shape, const ConvolutionForwardArgs& args) {
  const dnnl::stream stream(Cpu());
  const bool only_bias = !args.scale && args.slope == 1;
  ForEachChunkSize(shape, args.bias && only_bias, [&](Plan& plan, int begin, int end, int chunk) {
    auto& [primitive, input, weights, output] = plan.Forward();
    const auto scratch =
        WorkspaceParts(input.scratch_size(), weights.scratch_size(), output.scratch_size());
    const memory filters = args.kept ? weights.LoadKept(args.weights, *args.kept, stream)
                                     : weights.Load(args.weights, scratch[1], stream);
    for (int n = begin; n < end; n += chunk) {
      primitive.execute(
          stream,
          {{DNNL_ARG_SRC, input.Load(args.input + n * shape.input_size(), scratch[0], stream)},
           {DNNL_ARG_WEIGHTS, filters},
           {DNNL_ARG_BIAS, plan.Bias(args.bias)},
           {DNNL_ARG_DST, output.Bind(args.output + n * shape.output_size(), scratch[2])}});
      output.Save(stream);
      if (!only_bias) FinishImages(shape, args, n, n + chunk);
    }
  });
}

void InputGradient(const ConvolutionShape& shape, const ConvolutionBackwardArgs& args) {
  const dnnl::stream stream(Cpu());
  ForEachChunkSize(shape, false, [&](Plan& plan, int begin, int end, int chunk) {
    auto& [primitive, diff, weights, result] = plan.InputGradient();
    const auto scratch =
        WorkspaceParts(diff.scratch_size(), weights.scratch_size(), result.scratch_size());
    const memory filters = weights.Load(args.weights, scratch[1], stream);
    for (int n = begin; n < end; n += chunk) {
      const float* output_diff = args.output_diff + n * shape.output_size();
      float* input_diff = args.input_diff + n * shape.input_size();
      primitive.execute(stream, {{DNNL_ARG_DIFF_DST, diff.Load(output_diff, scratch[0], stream)},
                                 {DNNL_ARG_WEIGHTS, filters},
                                 {DNNL_ARG_DIFF_SRC, result.Bind(input_diff, scratch[2])}});
      result.Save(stream);
    }
  });
}

void AddTo(float* sum, const float* values, size_t count) {
#pragma omp parallel for simd if (parallel : count >= kParallelFloats)
  for (size_t i = 0; i < count; ++i) sum[i] += values[i];
}

void WeightGradient(const ConvolutionShape& shape, const ConvolutionBackwardArgs& args) {
  const dnnl::stream stream(Cpu());
  ForEachChunkSize(shape, args.bias_diff, [&](Plan& plan, int begin, int end, int chunk) {
    auto& [primitive, input, diff, result] = plan.WeightGradient();
    const auto [input_scratch, diff_scratch, result_scratch, weight_diff, bias_diff] =
        WorkspaceParts(input.scratch_size(), diff.scratch_size(), result.scratch_size(),
                       shape.weight_count(), size_t(shape.out_channels));
    for (int n = begin; n < end; n += chunk) {
      const float* images = args.input + n * shape.input_size();
      const float* output_diff = args.output_diff + n * shape.output_size();
      primitive.execute(stream, {{DNNL_ARG_SRC, input.Load(images, input_scratch, stream)},
                                 {DNNL_ARG_DIFF_DST, diff.Load(output_diff, diff_scratch, stream)},
                                 {DNNL_ARG_DIFF_WEIGHTS, result.Bind(weight_diff, result_scratch)},
                                 {DNNL_ARG_DIFF_BIAS, plan.Bias(bias_diff)}});
      result.Save(stream);
      AddTo(args.weight_diff, weight_diff, shape.weight_count());
      if (args.bias_diff) AddTo(args.bias_diff, bias_diff, shape.out_channels);
    }
  });
}

void Backward(const ConvolutionShape& shape, const ConvolutionBackwardArgs& args) {
  if (args.weight_diff) WeightGradient(shape, args);
  if (args.input_diff) InputGradient(shape, args);
}

ConvolutionShape InFloat32(ConvolutionShape shape) {
  shape.mixed = false;
  return shape;
}

}  // namespace

const ConvolutionAlgorithm kBfloat16Convolution = {"bfloat16", Forward, Backward};

const ConvolutionAlgorithm kOneDnnConvolution = {
    "onednn", [](auto& shape, auto& args) { Forward(InFloat32(shape), args); },
    [](auto& shape, auto& args) { Backward(InFloat32(shape), args); }};

}  // namespace caffe::kernels
