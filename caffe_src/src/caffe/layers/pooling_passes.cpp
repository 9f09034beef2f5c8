#include "caffe/layers/pooling_passes.hpp"

#include <algorithm>
#include <cstring>

#include "caffe/base/rng_key.hpp"
#include "caffe/kernels/pooling/cpu/passes.hpp"
#include "caffe/kernels/pooling/gpu/passes.hpp"

namespace caffe {
namespace {

// At least `bytes` of memory, whose contents may be lost.
SyncedMemory& Reserve(std::unique_ptr<SyncedMemory>& memory, size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  if (!memory || memory->size() < bytes) memory = std::make_unique<SyncedMemory>(bytes);
  return *memory;
}

}  // namespace

template <typename Dtype>
void PoolingPasses<Dtype>::SetUp(const PoolingParameter& param, Phase phase) {
  using kernels::PoolMethod;
  const auto method = static_cast<PoolMethod>(param.pool());
  if (method == PoolMethod::kRankAve && param.select_num() < 1) {
    LOG(FATAL) << "pooling_param.select_num is " << param.select_num() << " but must be at least 1";
  }
  const bool uses_p_a =
      method == PoolMethod::kRankWeighting || method == PoolMethod::kRankStochastic;
  if (uses_p_a && !(param.p_a() > 0 && param.p_a() <= 1)) {
    LOG(FATAL) << "pooling_param.p_a is " << param.p_a() << " but must be in (0, 1]";
  }
  options_ = {method, phase == TRAIN, param.select_num(), param.p_a(), param.normalize_weights()};
  keeps_state_ = phase == TRAIN;
  weights_cells_ = -1;
  state_device_.reset();
}

template <typename Dtype>
void PoolingPasses<Dtype>::Reshape(const kernels::PoolGeometry& geometry) {
  if (std::memcmp(&geometry, &geometry_, sizeof geometry) != 0) state_device_.reset();
  geometry_ = geometry;
  if (geometry.MostCells() == weights_cells_) return;
  weights_ = options_.weights<Dtype>(geometry.MostCells());
  const size_t bytes = weights_.values().size() * sizeof(Dtype);
  std::memcpy(Reserve(device_weights_, bytes).mutable_cpu_data(), weights_.values().data(), bytes);
  weights_cells_ = geometry.MostCells();
}

template <typename Dtype>
kernels::PoolProblem<Dtype> PoolingPasses<Dtype>::Problem(Caffe::Brew device) const {
  const void* copy =
      device == Caffe::CPU ? device_weights_->cpu_data() : device_weights_->gpu_data();
  return {geometry_, options_.reduction(), weights_.View(static_cast<const Dtype*>(copy)), key_};
}

template <typename Dtype>
void PoolingPasses<Dtype>::Forward(Caffe::Brew device, const Blob<Dtype>& bottom,
                                   const std::vector<Blob<Dtype>*>& top) {
  if (kernels::Samples(options_.reduction())) key_ = caffe_rng_key();
  state_device_.reset();
  if (top[0]->count() == 0) return;
  Blob<Dtype>* const mask = top.size() > 1 ? top[1] : nullptr;
  keeps_state_ |= mask != nullptr;
  device == Caffe::CPU ? ForwardCpu(bottom, top[0], mask) : ForwardGpu(bottom, top[0], mask);
  if (keeps_state_) state_device_ = device;
}

template <typename Dtype>
void PoolingPasses<Dtype>::Backward(Caffe::Brew device, const Blob<Dtype>& top,
                                    Blob<Dtype>* bottom) {
  if (bottom->count() == 0) return;
  if (top.count() == 0) {
    caffe_set(bottom->count(), Dtype(0), bottom->mutable_cpu_diff());
    return;
  }
  if (state_device_ != device) {
    // Forward is a function of the bottom and the key, so repeating it gives its state.
    keeps_state_ = true;
    Blob<Dtype> unused(top.shape());
    device == Caffe::CPU ? ForwardCpu(*bottom, &unused, nullptr)
                         : ForwardGpu(*bottom, &unused, nullptr);
    state_device_ = device;
  }
  device == Caffe::CPU ? BackwardCpu(top, bottom) : BackwardGpu(top, bottom);
}

template <typename Dtype>
void PoolingPasses<Dtype>::ForwardCpu(const Blob<Dtype>& bottom, Blob<Dtype>* top,
                                      Blob<Dtype>* mask) {
  using Word = kernels::WordOf<Dtype>;
  const auto problem = Problem(Caffe::CPU);
  Word* state = nullptr;
  if (keeps_state_) {
    const size_t bytes = kernels::PoolStateWordsCpu(problem) * sizeof(Word);
    state = static_cast<Word*>(Reserve(state_, bytes).mutable_cpu_data());
  }
  const Dtype* input = bottom.count() > 0 ? bottom.cpu_data() : nullptr;
  kernels::PoolForwardCpu(problem, input, top->mutable_cpu_data(), state);
  if (mask) kernels::PoolMaskCpu(geometry_, state, mask->mutable_cpu_data());
}

template <typename Dtype>
void PoolingPasses<Dtype>::BackwardCpu(const Blob<Dtype>& top, Blob<Dtype>* bottom) {
  kernels::PoolBackwardCpu(Problem(Caffe::CPU), bottom->cpu_data(),
                           static_cast<const kernels::WordOf<Dtype>*>(state_->cpu_data()),
                           top.cpu_diff(), bottom->mutable_cpu_diff());
}

#ifdef CPU_ONLY

template <typename Dtype>
void PoolingPasses<Dtype>::ForwardGpu(const Blob<Dtype>&, Blob<Dtype>*, Blob<Dtype>*) {
  NO_GPU;
}

template <typename Dtype>
void PoolingPasses<Dtype>::BackwardGpu(const Blob<Dtype>&, Blob<Dtype>*) {
  NO_GPU;
}

#else

template <typename Dtype>
void PoolingPasses<Dtype>::ForwardGpu(const Blob<Dtype>& bottom, Blob<Dtype>* top,
                                      Blob<Dtype>* mask) {
  const auto problem = Problem(Caffe::GPU);
  int* picked = nullptr;
  if (keeps_state_ && kernels::PicksOneCell(problem.reduction)) {
    picked = static_cast<int*>(Reserve(state_, top->count() * sizeof(int)).mutable_gpu_data());
  }
  kernels::PoolForwardGpu(
      problem, bottom.count() > 0 ? bottom.gpu_data() : nullptr, top->mutable_gpu_data(), picked,
      mask ? mask->mutable_gpu_data() : nullptr,
      Reserve(workspace_, kernels::PoolWorkspaceBytesGpu(problem)).mutable_gpu_data());
  CUDA_POST_KERNEL_CHECK;
}

template <typename Dtype>
void PoolingPasses<Dtype>::BackwardGpu(const Blob<Dtype>& top, Blob<Dtype>* bottom) {
  const auto problem = Problem(Caffe::GPU);
  const void* picked = kernels::PicksOneCell(problem.reduction) ? state_->gpu_data() : nullptr;
  kernels::PoolBackwardGpu(problem, bottom->gpu_data(), static_cast<const int*>(picked),
                           top.gpu_diff(), bottom->mutable_gpu_diff(),
                           workspace_->mutable_gpu_data());
  CUDA_POST_KERNEL_CHECK;
}

#endif

INSTANTIATE_CLASS(PoolingPasses);

}  // namespace caffe
