#include "caffe/net/fusion/chain.hpp"

namespace caffe {

bool Chain::RunForward() {
  if (OnGpu() && !RunsOnGpu()) return false;
  ran_on = Caffe::mode();
  kernels::AdaptWaiting();
  for (int i = first; i <= last; ++i) {
    const ErrorScope scope("layer", net_.layer_names()[i]);
    layer(i).Reshape(net_.bottom_vecs()[i], net_.top_vecs()[i]);
  }
  return top()[0]->count() > 0 && Forward();
}

Layer<float>* Chain::Take(const char* type, size_t bottoms) {
  const size_t next = last + 1;
  if (next == net_.layers().size()) return nullptr;
  const LayerParameter& param = layer(next).layer_param();
  const Blobs &from = net_.bottom_vecs()[next], &to = net_.top_vecs()[next];
  if (param.type() != type || (bottoms && from.size() != bottoms)) return nullptr;
  // The net itself sees to these, layer by layer.
  if (param.loss_weight_size() > 0 || param.propagate_down_size() > 0) return nullptr;
  if (last >= first) {
    if (from != top() || to != top()) return nullptr;
    if (net_.layer_need_backward()[next] != runs_backward()) return nullptr;
  }
  return &layer(++last);
}

float Chain::TakeRelu() {
  const Layer<float>* relu = last >= first ? Take("ReLU") : nullptr;
  return relu ? relu->layer_param().relu_param().negative_slope() : 1;
}

void Chain::Replay(Blob<float>* input, int end) const {
  Blob<float> scratch;
  if (in_place()) scratch.CopyFrom(*input, false, true);
  for (int i = first; i < end; ++i) {
    Layer<float>& member = layer(i);
    Blob<float> statistics[3];
    const int kept = member.layer_param().type() == "BatchNorm" ? 3 : 0;
    for (int j = 0; j < kept; ++j) statistics[j].CopyFrom(*member.blobs()[j], false, true);
    Blobs from = net_.bottom_vecs()[i];
    from[0] = i == first && !in_place() ? input : &scratch;
    member.Forward(from, {&scratch});
    for (int j = 0; j < kept; ++j) member.blobs()[j]->CopyFrom(statistics[j]);
    member.Reshape(net_.bottom_vecs()[i], net_.top_vecs()[i]);  // Scale remembers its blobs.
  }
}

float* Chain::BottomDiff(int index) const {
  return net_.bottom_need_backward()[first][index] ? MutableDiff(*bottom()[index]) : nullptr;
}

}  // namespace caffe
