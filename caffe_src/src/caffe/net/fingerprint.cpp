#include "caffe/net/fingerprint.hpp"

#include <hdf5_hl.h>

#include "caffe/base/error.hpp"

namespace caffe {
namespace {

constexpr char kAttribute[] = "mask_fingerprint";

}  // namespace

void CheckFingerprints(const std::string& layer, uint64_t saved, uint64_t wanted) {
  if (saved == 0 || saved == wanted) return;
  const ErrorScope scope("layer", layer);
  if (wanted == 0) {
    LOG(FATAL) << "the weights were trained under a fixed mask, and mean something else without "
                  "it; make the layer a PerNodeDrop with that fixed_mask, or fold the mask into "
                  "the weights with `rankcaffe export --format caffe`";
  }
  LOG(FATAL) << "the weights were trained under another fixed mask; give the layer the mask_seed, "
                "drop_rate and stir_type that it had then";
}

void SaveFingerprint(hid_t layer_group, uint64_t fingerprint) {
  if (fingerprint == 0) return;
  const long long value = fingerprint;
  CHECK_GE(H5LTset_attribute_long_long(layer_group, ".", kAttribute, &value, 1), 0);
}

uint64_t LoadFingerprint(hid_t layer_group) {
  long long value = 0;
  if (H5Aexists(layer_group, kAttribute) > 0) {
    CHECK_GE(H5LTget_attribute_long_long(layer_group, ".", kAttribute, &value), 0);
  }
  return value;
}

}  // namespace caffe
