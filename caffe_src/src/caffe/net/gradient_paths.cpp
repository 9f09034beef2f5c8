#include "caffe/net/gradient_paths.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <set>

namespace caffe {

void StateLossWeights(NetParameter* net) {
  std::set<string> read_later;
  for (int i = net->layer_size() - 1; i >= 0; --i) {
    LayerParameter& layer = *net->mutable_layer(i);
    if (boost::ends_with(layer.type(), "Loss") && layer.loss_weight_size() == 0 &&
        layer.top_size() > 0 && (layer.top_size() > 1 || read_later.count(layer.top(0)))) {
      for (int top = 0; top < layer.top_size(); ++top) layer.add_loss_weight(top == 0);
    }
    read_later.insert(layer.bottom().begin(), layer.bottom().end());
  }
}

template <typename Dtype>
vector<vector<Blob<Dtype>*>> FindStoppedGradients(const Net<Dtype>& net) {
  vector<vector<Blob<Dtype>*>> stopped(net.layers().size());
  std::set<const Blob<Dtype>*> read_in_backward, probabilities;
  for (size_t i = 0; i < stopped.size(); ++i) {
    const ErrorScope scope("layer", net.layer_names()[i]);
    const Layer<Dtype>& layer = *net.layers()[i];
    const auto &bottom = net.bottom_vecs()[i], &top = net.top_vecs()[i];
    const bool runs = net.layer_need_backward()[i];
    bool needs_probabilities = runs && layer.AutoTopBlobs() && layer.loss(1);
    for (size_t j = 0; j < bottom.size(); ++j) {
      if (runs && net.bottom_need_backward()[i][j]) {
        needs_probabilities |= probabilities.count(bottom[j]) > 0;
      } else if (read_in_backward.count(bottom[j])) {
        stopped[i].push_back(bottom[j]);
      }
    }
    if (needs_probabilities) {
      LOG(FATAL) << "the second top of a loss has no gradient; use a Softmax layer, or set "
                    "propagate_down: false";
    }
    if (!runs) continue;
    read_in_backward.insert(top.begin(), top.end());
    if (layer.AutoTopBlobs() && top.size() > 1) probabilities.insert(top[1]);
  }
  return stopped;
}

template vector<vector<Blob<float>*>> FindStoppedGradients(const Net<float>&);
template vector<vector<Blob<double>*>> FindStoppedGradients(const Net<double>&);

}  // namespace caffe
