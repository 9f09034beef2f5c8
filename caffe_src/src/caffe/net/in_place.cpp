#include "caffe/net/in_place.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "caffe/base/error.hpp"
#include "caffe/net/in_place_traits.hpp"

namespace caffe {
namespace {

bool RunsBackward(const NetParameter& net) {
  return net.force_backward() ||
         std::any_of(net.layer().begin(), net.layer().end(), [](const LayerParameter& layer) {
           return layer.loss_weight_size() > 0 || layer.type().find("Loss") != std::string::npos;
         });
}

// One piece of memory, from the layer that makes it through those that overwrite it.
struct Buffer {
  std::string name;
  std::vector<std::string*> mentions;
  bool from_source = false;  // Users feed such a blob by name, and HDF5Data reads by it.
  TopNeed need = TopNeed::kNothing;
  int readers = 0;  // Of the latest values.
};

class Resolver {
 public:
  explicit Resolver(NetParameter* net) : net_(net), runs_backward_(RunsBackward(*net)) {
    google::protobuf::RepeatedPtrField<LayerParameter> layers;
    layers.Swap(net->mutable_layer());
    for (const LayerParameter& layer : layers)
      names_.insert(layer.top().begin(), layer.top().end());
    for (const LayerParameter& layer : layers) Add(layer);
  }

 private:
  void Add(const LayerParameter& given) {
    const ErrorScope scope("layer", given.name());
    const InPlace support = InPlaceSupport(given);
    const auto in_place = [&](int i) {
      return i < given.bottom_size() && given.top(i) == given.bottom(i) &&
             buffers_.count(given.top(i));
    };
    for (int i = 0; i < given.top_size(); ++i) {
      if (!in_place(i)) continue;
      if (support == InPlace::kRefused) {
        LOG(FATAL) << given.type() << " cannot run in place: give its top a name other than '"
                   << given.top(i) << "'";
      }
      // Such a layer may count on top and bottom being one blob, so it is given a copy.
      if (support == InPlace::kUnknown && Destroys(given, buffers_[given.top(i)], 0)) {
        AddCopy(given.top(i), given.name());
      }
    }

    LayerParameter& layer = *net_->add_layer() = given;
    for (std::string& bottom : *layer.mutable_bottom()) {
      if (const auto found = buffers_.find(bottom); found != buffers_.end()) {
        ++found->second.readers;
        Mention(found->second, &bottom);
      }
    }
    for (int i = 0; i < given.top_size(); ++i) {
      const bool overwrites = in_place(i);
      Buffer& buffer = buffers_[given.top(i)];
      if (!overwrites) {
        buffer = {given.top(i), {}, given.bottom_size() == 0};
      } else if (support != InPlace::kUnknown && Destroys(given, buffer, 1)) {
        Separate(buffer, given.name());
      }
      Mention(buffer, layer.mutable_top(i));
      buffer.need = std::max(buffer.need, NeedOfTop(given, i));
      buffer.readers = i < given.loss_weight_size() && given.loss_weight(i) != 0;
    }
  }

  bool Destroys(const LayerParameter& layer, const Buffer& buffer, int own_reads) const {
    const InPlace support = InPlaceSupport(layer);
    if (support == InPlace::kAccepted || buffer.need == TopNeed::kValuesAlways ||
        buffer.readers > own_reads) {
      return true;
    }
    const TopNeed survives = KeepsSign(layer) ? TopNeed::kSignForBackward : TopNeed::kNothing;
    return runs_backward_ && (support == InPlace::kForwardOnly || buffer.need > survives);
  }

  static void Mention(Buffer& buffer, std::string* field) {
    *field = buffer.name;
    buffer.mentions.push_back(field);
  }

  // Leaves the mentions so far to the old memory, and starts a new buffer.
  void Separate(Buffer& buffer, const std::string& layer_name) {
    std::string fresh = buffer.name + (buffer.from_source ? "_after_" : "_before_") + layer_name;
    while (!names_.insert(fresh).second) fresh += "_";
    if (!buffer.from_source) {
      for (std::string* mention : buffer.mentions) *mention = fresh;
    }
    buffer = {buffer.from_source ? fresh : buffer.name};
  }

  void AddCopy(const std::string& blob, const std::string& layer_name) {
    Buffer& buffer = buffers_[blob];
    LayerParameter& copy = *net_->add_layer();
    copy.set_name(blob + "_copy_for_" + layer_name);
    copy.set_type("Power");  // The identity, by default.
    Mention(buffer, copy.add_bottom());
    Separate(buffer, layer_name);
    Mention(buffer, copy.add_top());
  }

  NetParameter* net_;
  const bool runs_backward_;
  std::set<std::string> names_;
  std::map<std::string, Buffer> buffers_;  // By the name that the user wrote.
};

}  // namespace

void ResolveInPlace(NetParameter* net) { Resolver{net}; }

}  // namespace caffe
