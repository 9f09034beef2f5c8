// The weight of each rank. Ranks count from 0 here.
#ifndef CAFFE_KERNELS_POOLING_RANK_TABLE_HPP_
#define CAFFE_KERNELS_POOLING_RANK_TABLE_HPP_

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace caffe::kernels {

// A view of RankWeights in host or device memory.
template <typename T>
struct RankTable {
  const T* weight;  // In a window of n cells, rank r has weight[r] * scale[n].
  const T* scale;
  const T* cumulative;  // cumulative[n] is the sum of the first n weights.
  int live;             // From this rank on the weight is exactly 0.
  int depth;            // From this rank on the weight is 0 once rounded to T.
};

template <typename T>
class RankWeights {
 public:
  RankWeights() : RankWeights(0, 0) {}

  // The mean of the `count` largest, for windows of up to `cells` cells.
  static RankWeights TopMean(int cells, uint32_t count) {
    RankWeights table(cells, static_cast<int>(std::min<int64_t>(count, cells)));
    for (int n = 1; n <= cells; ++n) {
      const double taken = std::min(n, table.live_);
      table.Append(n <= table.live_ ? 1 : 0, 1 / taken, taken);
    }
    return table;
  }

  // a (1 - a)^r. Normalised weights are stored relative to the largest window's sum, which keeps
  // them within T's range however small a is.
  static RankWeights Geometric(int cells, double a, bool normalized) {
    RankWeights table(cells, a == 1 ? 1 : cells);
    const auto sum = [&](int n) { return -std::expm1(n * std::log1p(-a)); };
    const double unit = normalized && cells > 0 ? sum(cells) : 1;
    for (int n = 1; n <= cells; ++n) {
      table.Append(a / unit * std::pow(1 - a, n - 1), normalized ? unit / sum(n) : 1,
                   sum(n) / unit);
    }
    return table;
  }

  const std::vector<T>& values() const { return values_; }

  // `copy` points to values() or a copy of them.
  RankTable<T> View(const T* copy) const {
    return {copy, copy + length_, copy + 2 * length_, live_, depth_};
  }

 private:
  // Kernels read whole vectors, and the ranks of absent cells, past the last entry.
  static constexpr size_t kSlack = 64;

  RankWeights(int cells, int live) : length_(cells + kSlack), live_(live), values_(3 * length_) {
    std::fill_n(values_.begin() + 2 * length_ + 1, length_ - 1, static_cast<T>(HUGE_VAL));
  }

  void Append(double weight, double scale, double cumulative) {
    values_[filled_++] = static_cast<T>(weight);
    values_[length_ + filled_] = static_cast<T>(scale);
    values_[2 * length_ + filled_] = static_cast<T>(cumulative);
    if (static_cast<T>(weight) != 0) depth_ = filled_;
  }

  size_t length_;
  int live_, depth_ = 0, filled_ = 0;
  std::vector<T> values_;
};

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_POOLING_RANK_TABLE_HPP_
