// Deals an array whose last axis is its channels to SIMD lanes: one channel to each.
#ifndef CAFFE_KERNELS_POOLING_CPU_CHANNEL_SCHEDULE_HPP_
#define CAFFE_KERNELS_POOLING_CPU_CHANNEL_SCHEDULE_HPP_

#include <algorithm>
#include <cstdint>

#include "caffe/kernels/pooling/cpu/schedule.hpp"

namespace caffe::kernels {

// A block is a run of small images, or a band of a large one's rows. The groups of its channels
// follow each other, and share it in the cache. Here a LaneGroup's planes count images.
class ChannelSchedule {
 public:
  ChannelSchedule(const PoolGeometry& g, int channels, int lanes, int threads)
      : g_(g), channels_(channels), lanes_(lanes), images_(g.planes / channels) {
    const int64_t image = std::max<int64_t>(int64_t{g.PlaneCells()} * channels, 1);
    const int64_t block = std::min<int64_t>(kBlockValues, CeilDiv(image * images_, threads));
    const int most_bands = std::max(g.rows.pooled / (kLeastBandRows * (1 + g.rows.Overlaps())), 1);
    bands_ = std::min<int64_t>(CeilDiv(image, block), most_bands);
    run_ = std::max<int64_t>(block / image, 1);
  }

  int groups() const { return CeilDiv(images_, run_) * bands_ * CeilDiv(channels_, lanes_); }

  LaneGroup Group(int index) const {
    const int slices = CeilDiv(channels_, lanes_), block = index / slices;
    const int image = block / bands_ * run_;
    const auto row = [&](int64_t band) { return static_cast<int>(band * g_.rows.pooled / bands_); };
    LaneGroup group = {image, std::min(run_, images_ - image)};
    group.rows = {row(block % bands_), row(block % bands_ + 1)};
    group.first_channel = index % slices * lanes_;
    // Only the draws read these, which follow a window's index in planar order.
    for (int lane = 0; lane < lanes_; ++lane) {
      const int channel = std::min(group.first_channel + lane, channels_ - 1);
      group.output_offset[lane] = channel * g_.PlaneWindows();
    }
    return group;
  }

 private:
  static constexpr int kBlockValues = 16 << 10, kLeastBandRows = 4;

  PoolGeometry g_;
  int channels_, lanes_, images_, bands_, run_;
};

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_POOLING_CPU_CHANNEL_SCHEDULE_HPP_
