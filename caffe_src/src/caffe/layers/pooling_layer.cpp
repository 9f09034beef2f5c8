// Pooling's fields and shapes. PoolingPasses runs the kernels, on either device.

#include "caffe/layers/pooling_layer.hpp"

#include <cmath>
#include <tuple>
#include <utility>

namespace caffe {
namespace {

// The (height, width) of a field that is given once, or as NAME_h and NAME_w.
std::pair<int, int> Lengths(const PoolingParameter& param, const string& both, const string& stem,
                            uint32_t least) {
  // Keeps sums of a size, a kernel, a stride and two pads within an int.
  constexpr uint32_t kLargest = 1 << 28;
  const auto read = [&](const string& name) -> std::pair<bool, int> {
    const auto* field = param.GetDescriptor()->FindFieldByName(name);
    const bool given = param.GetReflection()->HasField(param, field);
    const uint32_t value = param.GetReflection()->GetUInt32(param, field);
    if (given && (value < least || value > kLargest)) {
      LOG(FATAL) << "pooling_param." << name << " is " << value << " but must be from " << least
                 << " to " << kLargest;
    }
    return {given, value};
  };
  const auto [has_both, length] = read(both);
  const auto [has_height, height] = read(stem + "_h");
  const auto [has_width, width] = read(stem + "_w");
  if (has_height != has_width || (has_both && has_height)) {
    LOG(FATAL) << "pooling_param takes either " << both << ", or " << stem << "_h and " << stem
               << "_w together";
  }
  return has_height ? std::pair(height, width) : std::pair(length, length);
}

// With padding on either axis, a last window that would start past the cells is dropped.
int WindowCount(kernels::PoolAxis axis, bool round_up, bool padded) {
  const double steps = double(axis.size + 2 * axis.pad - axis.kernel) / axis.stride;
  const int last = round_up ? std::ceil(steps) : std::floor(steps);
  return padded && axis.Start(last) >= axis.size ? last : last + 1;
}

}  // namespace

template <typename Dtype>
void PoolingLayer<Dtype>::LayerSetUp(const vector<Blob<Dtype>*>&, const vector<Blob<Dtype>*>&) {
  const PoolingParameter& param = this->layer_param_.pooling_param();
  std::tie(kernel_h_, kernel_w_) = Lengths(param, "kernel_size", "kernel", 1);
  std::tie(stride_h_, stride_w_) = Lengths(param, "stride", "stride", 1);
  std::tie(pad_h_, pad_w_) = Lengths(param, "pad", "pad", 0);
  global_pooling_ = param.global_pooling();
  round_mode_ = param.round_mode();
  if (global_pooling_) {
    if (kernel_h_ > 0 || pad_h_ > 0 || pad_w_ > 0 || stride_h_ > 1 || stride_w_ > 1) {
      LOG(FATAL) << "global_pooling takes no kernel size, and only pad 0 and stride 1";
    }
  } else {
    if (kernel_h_ == 0) LOG(FATAL) << "pooling_param needs a kernel_size, or global_pooling";
    CHECK_LT(pad_h_, kernel_h_) << "pad must be from 0 to kernel height - 1";
    CHECK_LT(pad_w_, kernel_w_) << "pad must be from 0 to kernel width - 1";
  }
  passes_.SetUp(param, this->phase_);
}

template <typename Dtype>
void PoolingLayer<Dtype>::Reshape(const vector<Blob<Dtype>*>& bottom,
                                  const vector<Blob<Dtype>*>& top) {
  if (bottom[0]->num_axes() != 4) {
    LOG(FATAL) << "pooling needs 4 axes, (batch, channels, height, width), but the input is "
               << bottom[0]->shape_string();
  }
  channels_ = bottom[0]->shape(1);
  height_ = bottom[0]->shape(2);
  width_ = bottom[0]->shape(3);
  if (global_pooling_) {
    if (height_ == 0 || width_ == 0) LOG(FATAL) << "global_pooling needs planes that are not empty";
    kernel_h_ = height_;
    kernel_w_ = width_;
  }
  kernels::PoolAxis rows = {height_, kernel_h_, stride_h_, pad_h_, 0};
  kernels::PoolAxis columns = {width_, kernel_w_, stride_w_, pad_w_, 0};
  const bool round_up = round_mode_ == PoolingParameter::CEIL, padded = pad_h_ > 0 || pad_w_ > 0;
  pooled_height_ = rows.pooled = WindowCount(rows, round_up, padded);
  pooled_width_ = columns.pooled = WindowCount(columns, round_up, padded);
  if (pooled_height_ < 0 || pooled_width_ < 0) {
    LOG(FATAL) << "the kernel, " << kernel_h_ << "x" << kernel_w_ << ", must fit the padded input, "
               << height_ + 2 * pad_h_ << "x" << width_ + 2 * pad_w_;
  }
  for (Blob<Dtype>* blob : top) {
    blob->Reshape(bottom[0]->shape(0), channels_, pooled_height_, pooled_width_);
  }
  passes_.Reshape({bottom[0]->count(0, 2), rows, columns});
}

template <typename Dtype>
void PoolingLayer<Dtype>::Forward_cpu(const vector<Blob<Dtype>*>& bottom,
                                      const vector<Blob<Dtype>*>& top) {
  passes_.Forward(Caffe::CPU, *bottom[0], top);
}

template <typename Dtype>
void PoolingLayer<Dtype>::Backward_cpu(const vector<Blob<Dtype>*>& top,
                                       const vector<bool>& propagate_down,
                                       const vector<Blob<Dtype>*>& bottom) {
  if (propagate_down[0]) passes_.Backward(Caffe::CPU, *top[0], bottom[0]);
}

#ifdef CPU_ONLY
STUB_GPU(PoolingLayer);
#endif

INSTANTIATE_CLASS(PoolingLayer);

}  // namespace caffe
