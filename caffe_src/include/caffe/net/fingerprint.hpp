#ifndef CAFFE_NET_FINGERPRINT_HPP_
#define CAFFE_NET_FINGERPRINT_HPP_

#include <hdf5.h>

#include <cstdint>
#include <string>

namespace caffe {

// Refuses weights that were trained under a fixed mask, unless the layer has that mask. 0 is none.
void CheckFingerprints(const std::string& layer, uint64_t saved, uint64_t wanted);

// In HDF5 the fingerprint is an attribute of the layer's group, which stock Caffe ignores.
void SaveFingerprint(hid_t layer_group, uint64_t fingerprint);
uint64_t LoadFingerprint(hid_t layer_group);

}  // namespace caffe

#endif  // CAFFE_NET_FINGERPRINT_HPP_
