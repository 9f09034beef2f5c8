#ifndef CAFFE_LAYERS_EMPTY_INPUT_HPP_
#define CAFFE_LAYERS_EMPTY_INPUT_HPP_

#include <vector>

#include "caffe/blob.hpp"

namespace caffe {

template <typename Dtype>
class Layer;

// Whether the input is empty and the layer's results can only be empty too, or a loss of 0.
template <typename Dtype>
bool HasNothingToDo(const Layer<Dtype>& layer, const std::vector<Blob<Dtype>*>& bottom,
                    const std::vector<Blob<Dtype>*>& top);

// On the current device.
template <typename Dtype>
void ClearData(Blob<Dtype>* blob);
template <typename Dtype>
void ClearDiff(Blob<Dtype>* blob);

}  // namespace caffe

#endif  // CAFFE_LAYERS_EMPTY_INPUT_HPP_
