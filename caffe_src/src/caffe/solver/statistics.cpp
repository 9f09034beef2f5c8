#include "caffe/solver/statistics.hpp"

namespace caffe {

template <typename Dtype>
void CheckStatisticsExist(const Net<Dtype>& net) {
  for (const auto& layer : net.layers()) {
    const LayerParameter& param = layer->layer_param();
    if (param.type() != "BatchNorm" || !param.batch_norm_param().use_global_stats()) continue;
    const ErrorScope scope("layer", param.name());
    if (layer->blobs()[2]->cpu_data()[0] == 0) {
      LOG(FATAL) << "use_global_stats is set, but the layer has no statistics and would never "
                    "gather any; remove that field, or load weights that hold them";
    }
  }
}

template void CheckStatisticsExist(const Net<float>&);
template void CheckStatisticsExist(const Net<double>&);

}  // namespace caffe
