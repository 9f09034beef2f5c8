#include "caffe/kernels/gemm/bfloat16.hpp"

#include <limits>

#include "caffe/kernels/common/workspace.hpp"
#include "caffe/kernels/gemm/cpu/onednn_engine.hpp"

namespace caffe::kernels {
namespace {

using dnnl::memory;
using Tag = memory::format_tag;
using Type = memory::data_type;

// The value of each instruction set has the bits of those that it includes.
bool Has(dnnl::cpu_isa wanted) {
  static const unsigned present = unsigned(dnnl::get_effective_cpu_isa());
  return (present & unsigned(wanted)) == unsigned(wanted);
}

dnnl::matmul::primitive_desc Describe(const memory::desc& a, const memory::desc& b,
                                      const memory::desc& c, bool add) {
  dnnl::post_ops after;
  if (add) after.append_sum();
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(after);
#if DNNL_VERSION_MAJOR >= 3
  return {Cpu(), a, b, c, attributes};
#else
  return {dnnl::matmul::desc(a, b, c), attributes, Cpu()};
#endif
}

memory Rounded(const float* values, bool transposed, const memory::dims& dims,
               const memory::desc& layout, float* scratch, const dnnl::stream& stream) {
  memory from({dims, Type::f32, transposed ? Tag::ba : Tag::ab}, Cpu(), const_cast<float*>(values));
  memory to(layout, Cpu(), scratch);
  dnnl::reorder(from, to).execute(stream, from, to);
  return to;
}

}  // namespace

bool HasBfloat16() { return Has(dnnl::cpu_isa::avx512_core_bf16); }

double Bfloat16Cost(double products, double floats) {
  if (!HasBfloat16()) return std::numeric_limits<double>::infinity();
  // A vector holds twice the factors. AMX's tiles could do sixteen times the work, but wait for
  // the cache. A float takes about one cycle to convert, in which a core multiplies thirty.
  return products / (Has(dnnl::cpu_isa::avx512_core_amx) ? 6 : 2) + 30 * floats;
}

void Bfloat16Gemm(bool transpose_a, bool transpose_b, int m, int n, int k, const float* a,
                  const float* b, bool add, float* c) {
  const memory::dims a_dims = {m, k}, b_dims = {k, n};
  const memory result({{m, n}, Type::f32, Tag::ab}, Cpu(), c);
  const auto chosen = Describe({a_dims, Type::bf16, Tag::ab}, {b_dims, Type::bf16, Tag::any},
                               result.get_desc(), add);
  const memory::desc left = chosen.src_desc(), right = chosen.weights_desc();
  const auto scratch = WorkspaceParts(CeilDiv(left.get_size(), sizeof(float)),
                                      CeilDiv(right.get_size(), sizeof(float)));
  const dnnl::stream stream(Cpu());
  dnnl::matmul(chosen).execute(
      stream, {{DNNL_ARG_SRC, Rounded(a, transpose_a, a_dims, left, scratch[0], stream)},
               {DNNL_ARG_WEIGHTS, Rounded(b, transpose_b, b_dims, right, scratch[1], stream)},
               {DNNL_ARG_DST, result}});
}

}  // namespace caffe::kernels
