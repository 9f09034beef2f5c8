#include "caffe/net/fusion/fusions.hpp"

#include <algorithm>
#include <utility>

#include "caffe/net/fusion/chain.hpp"

namespace caffe {

Fusions::Fusions(const Net<float>& net) : chain_of_layer_(net.layers().size()) {
  for (size_t first = 0; first < chain_of_layer_.size(); ++first) {
    for (const auto make : {MakeConvolutionChain, MakeAffineChain, MakeGateChain, MakeSumChain,
                            MakeCopyChain, MakeCurveChain}) {
      if (chain_of_layer_[first]) break;
      const std::shared_ptr<Chain> chain = make(net, first);
      std::fill_n(&chain_of_layer_[first], chain->last + 1 - first, chain);
    }
  }
}

Fusions::~Fusions() = default;

int Fusions::Forward(int first, int last) {
  Chain* chain = chain_of_layer_[first].get();
  if (!chain) return 0;
  const bool whole = first == chain->first && last >= chain->last;
  if (std::exchange(chain->ran_fused, false) && !whole) chain->Unfuse();
  chain->ran_fused = whole && chain->RunForward();
  return chain->ran_fused ? chain->last + 1 - first : 0;
}

int Fusions::Backward(int last, int first) {
  Chain* chain = chain_of_layer_[last].get();
  if (!chain || !chain->ran_fused) return 0;
  const bool whole = last == chain->last && first <= chain->first;
  if (whole && Caffe::mode() == chain->ran_on && chain->Backward()) return last + 1 - chain->first;
  chain->ran_fused = false;
  chain->Unfuse();
  return 0;
}

}  // namespace caffe
