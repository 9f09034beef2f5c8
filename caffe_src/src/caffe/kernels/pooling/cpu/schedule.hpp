// Deals planes, or bands of their rows, to SIMD lanes so that all lanes see the same geometry.
#ifndef CAFFE_KERNELS_POOLING_CPU_SCHEDULE_HPP_
#define CAFFE_KERNELS_POOLING_CPU_SCHEDULE_HPP_

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "caffe/kernels/pooling/geometry.hpp"

namespace caffe::kernels {

constexpr int kMostLanes = 16;

// The work of one vector. Lane 0 takes the output rows `rows` of `planes` consecutive planes
// (several only if they are whole). The other lanes do the same at an offset. Spare lanes repeat
// the last one.
struct LaneGroup {
  int first_plane, planes;
  Interval rows;
  int input_offset[kMostLanes], output_offset[kMostLanes];
  int first_channel;  // Where the channels are the last axis.
};

class LaneSchedule {
 public:
  LaneSchedule(const PoolGeometry& g, int lanes, int threads) : g_(g), lanes_(lanes) {
    // Between these output rows no window is clipped, nor any that overlaps one.
    const PoolAxis& axis = g.rows;
    const int top = (axis.pad + axis.stride - 1) / axis.stride + axis.Overlaps();
    const int room = axis.size + axis.pad - std::max(axis.kernel, axis.stride);
    const int bottom = room < 0 ? 0 : std::min(axis.pooled - 1, room / axis.stride + 1);
    const int most_bands = (bottom - top) / (kLeastBandRows + 2 * axis.Overlaps());

    int vectors = g.planes / lanes;
    if (most_bands > 1 && vectors < kGroupsPerThread * threads) vectors -= vectors % threads;
    // Runs of small planes make long streams, which transpose without remainders.
    int run = 1;
    while (run * 2 * int64_t{g.PlaneCells()} <= kStreamCells &&
           run * 2 * kGroupsPerThread * threads <= vectors) {
      run *= 2;
    }
    Add({0, run, vectors / run * lanes, 1, 0, axis.pooled});
    Add({vectors / run * run * lanes, 1, vectors % run * lanes, 1, 0, axis.pooled});

    const int first = vectors * lanes, left = g.planes - first;
    const int bands = std::min(most_bands, lanes * threads / std::gcd(left, lanes * threads));
    if (bands <= 1) {
      Add({first, 1, left, 1, 0, axis.pooled});
      return;
    }
    const int height = (bottom - top) / bands, odd_rows = (bottom - top) % bands;
    Add({first, 1, left * bands, bands, top, height});
    Add({first, 1, left * odd_rows, odd_rows, bottom - odd_rows, 1});
    Add({first, 1, left, 1, 0, top});
    Add({first, 1, left, 1, bottom, axis.pooled - bottom});
  }

  int groups() const { return groups_; }

  LaneGroup Group(int index) const {
    const Batch* batch = batches_.data();
    while (index >= GroupsIn(*batch)) index -= GroupsIn(*batch++);
    LaneGroup group;
    for (int lane = 0; lane < lanes_; ++lane) {
      const int unit = std::min(index * lanes_ + lane, batch->units - 1);
      const int plane = batch->first_plane + unit / batch->bands * batch->planes;
      const int row = batch->first_row + unit % batch->bands * batch->rows;
      if (lane == 0) group = {plane, batch->planes, {row, row + batch->rows}, {}, {}, 0};
      const int planes_on = plane - group.first_plane, rows_on = row - group.rows.begin;
      group.input_offset[lane] =
          (planes_on * g_.rows.size + rows_on * g_.rows.stride) * g_.cols.size;
      group.output_offset[lane] = (planes_on * g_.rows.pooled + rows_on) * g_.cols.pooled;
    }
    return group;
  }

 private:
  static constexpr int kGroupsPerThread = 4, kLeastBandRows = 2, kStreamCells = 1024;

  // `units` pieces of equal shape: `bands` from each run of `planes` planes.
  struct Batch {
    int first_plane, planes, units, bands, first_row, rows;
  };

  int GroupsIn(const Batch& batch) const { return (batch.units + lanes_ - 1) / lanes_; }

  void Add(const Batch& batch) {
    if (batch.units == 0 || batch.rows == 0) return;
    batches_.push_back(batch);
    groups_ += GroupsIn(batch);
  }

  PoolGeometry g_;
  int lanes_, groups_ = 0;
  std::vector<Batch> batches_;
};

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_POOLING_CPU_SCHEDULE_HPP_
