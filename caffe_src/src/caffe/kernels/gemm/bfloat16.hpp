// Products whose factors are rounded to bfloat16, and whose sums are float32.

#ifndef CAFFE_KERNELS_GEMM_BFLOAT16_HPP_
#define CAFFE_KERNELS_GEMM_BFLOAT16_HPP_

namespace caffe::kernels {

// Whether the processor has instructions for them: AVX-512 BF16 or AMX.
bool HasBfloat16();

// What such products cost, counted in float32 multiplications, together with the floats that must
// be converted or rearranged for them. It is infinite without the instructions.
double Bfloat16Cost(double products, double floats);

// C = op(A) op(B) on dense row-major matrices, or with `add`, C += that. C is m by n.
void Bfloat16Gemm(bool transpose_a, bool transpose_b, int m, int n, int k, const float* a,
                  const float* b, bool add, float* c);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_GEMM_BFLOAT16_HPP_
