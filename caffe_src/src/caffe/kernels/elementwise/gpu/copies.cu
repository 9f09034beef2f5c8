#include "caffe/kernels/common/gpu/passes.hpp"
#include "caffe/kernels/elementwise/copies.hpp"

namespace caffe::kernels {

template <typename T>
struct CopyPass : Copy<T> {
  CAFFE_HOST_DEVICE T Read(int i) const { return this->from ? this->from[i] : 0; }
  CAFFE_HOST_DEVICE void Write(int i, T value) const { this->to[i] = value; }
};

template <typename T>
void CopyGpu(const std::vector<Copy<T>>& copies) {
  if (copies.size() == 1) return Launch(Pass<CopyPass<T>>{{copies[0]}});
  std::vector<CopyPass<T>> passes;
  for (const Copy<T>& copy : copies) passes.push_back({copy});
  LaunchPasses(passes);
}

template void CopyGpu(const std::vector<Copy<float>>&);
template void CopyGpu(const std::vector<Copy<double>>&);

}  // namespace caffe::kernels
