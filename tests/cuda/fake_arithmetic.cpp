// Makes the fake GPUs' libraries compute: plain loops for cuDNN, cuBLAS and NCCL, in float.
#include <condition_variable>
#include <mutex>

#include "fake_cudnn.hpp"

namespace {

// The last of the two GPUs to arrive calls exchange(the first one's array, the second one's).
template <class Exchange>
int Meet(int rank, float* array, Exchange exchange) {
  static std::mutex mutex;
  static std::condition_variable met;
  static float* arrays[2];
  static int rounds;
  std::unique_lock lock(mutex);
  arrays[rank] = array;
  if (!arrays[1 - rank]) return met.wait(lock, [round = rounds] { return rounds != round; }), 0;
  exchange(arrays[0], arrays[1]);
  arrays[0] = arrays[1] = nullptr;
  ++rounds;
  return met.notify_all(), 0;
}

}  // namespace

void FakeConvolve(const FakeDescriptor& operation, float* const* arrays) {
  std::map<char, std::vector<int64_t>> shapes;
  const FakeDescriptor* convolution = nullptr;
  bool adds = false;
  for (const auto& [name, values] : operation.attributes) {
    adds |= name == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA && values[0] == 1;
    if (values[0] <= 1) continue;  // Alpha or beta.
    const FakeDescriptor& part = operation.Part(name);
    if (part.type == CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR) {
      convolution = &part;
    } else {
      shapes[part.attributes.at(CUDNN_ATTR_TENSOR_UNIQUE_ID)[0]] =
          part.attributes.at(CUDNN_ATTR_TENSOR_DIMENSIONS);
    }
  }
  const auto &x = shapes['x'], &w = shapes['w'], &y = shapes['y'];
  const auto& pad = convolution->attributes.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const auto& stride = convolution->attributes.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  const auto& dilation = convolution->attributes.at(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  const int result =
      operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR         ? 2
      : operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR ? 0
                                                                                       : 1;
  const auto count = [](const auto& shape) { return shape[0] * shape[1] * shape[2] * shape[3]; };
  if (!adds) std::fill_n(arrays[result], count(shapes["xwy"[result]]), 0.0f);
  const int taps = w[1] * w[2] * w[3], filters_in_group = w[0] / (x[1] / w[1]);
  for (int out = 0; out < count(y); ++out) {
    const int filter = out / (y[2] * y[3]) % y[1], image = out / (y[1] * y[2] * y[3]);
    for (int tap = 0; tap < taps; ++tap) {
      const int channel = filter / filters_in_group * w[1] + tap / (w[2] * w[3]);
      const int row = out / y[3] % y[2] * stride[0] - pad[0] + tap / w[3] % w[2] * dilation[0];
      const int col = out % y[3] * stride[1] - pad[1] + tap % w[3] * dilation[1];
      if (row < 0 || row >= x[2] || col < 0 || col >= x[3]) continue;
      float* const at[] = {arrays[0] + ((image * x[1] + channel) * x[2] + row) * x[3] + col,
                           arrays[1] + filter * taps + tap, arrays[2] + out};
      *at[result] += *at[(result + 1) % 3] * *at[(result + 2) % 3];
    }
  }
}

extern "C" {

int cublasSgemm_v2(void*, int turn_a, int turn_b, int m, int n, int k, const float* alpha,
                   const float* a, int lda, const float* b, int ldb, const float* beta, float* c,
                   int ldc) {
  for (int j = 0; j < n; ++j) {
    for (int i = 0; i < m; ++i) {
      float sum = 0;
      for (int l = 0; l < k; ++l) {
        sum += a[turn_a ? l + i * lda : i + l * lda] * b[turn_b ? j + l * ldb : l + j * ldb];
      }
      c[i + j * ldc] = *alpha * sum + (*beta == 0 ? 0 : *beta * c[i + j * ldc]);
    }
  }
  return 0;
}

int cublasSscal_v2(void*, int count, const float* alpha, float* x) {
  return std::for_each(x, x + count, [&](float& value) { value *= *alpha; }), 0;
}

int ncclBcast(float* array, size_t count, int, int, int* rank) {
  return Meet(*rank, array,
              [&](float* first, float* second) { std::copy_n(first, count, second); });
}

int ncclAllReduce(float*, float* array, size_t count, int, int, int* rank) {
  return Meet(*rank, array, [&](float* first, float* second) {
    for (size_t i = 0; i < count; ++i) second[i] = first[i] += second[i];
  });
}

}  // extern "C"
