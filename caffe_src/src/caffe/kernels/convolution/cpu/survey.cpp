// A result's size follows the energy (the sum of squares) of the inputs in its window, and its
// rounding error follows the energy of all inputs that can share a tile with those. Both come from
// a map of each pixel's norm over the channels, which costs one pass over the input.

#include "caffe/kernels/convolution/cpu/survey.hpp"

#include <omp.h>

#include <cfloat>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/convolution/cpu/survey.cpp"
#include <hwy/foreach_target.h>

#include "caffe/kernels/common/cpu/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

using namespace floats;

constexpr size_t kRun = 1024;

// The root of (largest x sum) is near the norm, and unlike squares neither underflows nor
// overflows.
HWY_NOINLINE void MeasureNorms(const float* planes, int channels, size_t pixels, size_t count,
                               float* norms) {
  HWY_ALIGN float largest[kRun], sums[kRun];
  std::fill_n(largest, RoundUp(count, kLanes), 0.0f);
  std::fill_n(sums, RoundUp(count, kLanes), 0.0f);
  const auto add = [&](int first, auto together) HWY_ATTR {
    const float* from = planes + first * pixels;
    ForEachVector(0, count, [&](size_t i, size_t lanes) HWY_ATTR {
      Vector most = Load(largest + i), sum = Load(sums + i);
      CAFFE_UNROLLED for (int c = 0; c < decltype(together)::value; ++c) {
        const Vector size = hn::Abs(LoadFirst(from + c * pixels + i, lanes));
        most = hn::Max(most, size);
        sum += size;
      }
      Store(most, largest + i);
      Store(sum, sums + i);
    });
  };
  int c = 0;
  for (; c + 4 <= channels; c += 4) add(c, std::integral_constant<int, 4>());
  for (; c < channels; ++c) add(c, std::integral_constant<int, 1>());
  ForEachVector(0, count, [&](size_t i, size_t lanes) HWY_ATTR {
    const Vector norm = hn::Sqrt(Load(largest + i)) * hn::Sqrt(Load(sums + i));
    StoreFirst(hn::IfThenElse(norm < Splat(FLT_MAX), norm, Splat(FLT_MAX)), norms + i, lanes);
  });
}

// Call it on all threads.
void MeasureBatch(const ConvolutionShape& s, const float* input, float* norms) {
  const size_t pixels = s.input_pixels();
#pragma omp for collapse(2) schedule(static)
  for (int image = 0; image < s.batch; ++image) {
    for (size_t first = 0; first < pixels; first += kRun) {
      MeasureNorms(input + image * s.input_size() + first, s.in_channels, pixels,
                   std::min(kRun, pixels - first), norms + image * pixels + first);
    }
  }
}

// The energies of one image, relative to its largest, and their sums for each output.
class Energies {
 public:
  Energies(const ConvolutionShape& shape, Spread spread)
      : y_(shape.y),
        x_(shape.x),
        spread_(spread),
        reach_y_(spread.tile - y_.kernel),
        reach_x_(spread.tile - x_.kernel),
        stride_(x_.output() + x_.kernel - 1 + 2 * reach_x_),
        size_(stride_ * (y_.output() + y_.kernel + 2 * reach_y_) + kCacheLineFloats) {}

  size_t scratch_size() const { return 4 * size_; }

  // Returns whether the image is so even that no sums are needed.
  bool Open(const float* norms, float* scratch) {
    norms_ = norms;
    map_ = scratch, columns_ = map_ + size_, window_ = columns_ + size_, nearby_ = window_ + size_;
    float least = FLT_MAX, most = 0;
#pragma omp simd reduction(min : least) reduction(max : most)
    for (size_t i = 0; i < size_t(y_.input) * x_.input; ++i) {
      least = norms[i] < least ? norms[i] : least;
      most = norms[i] > most ? norms[i] : most;
    }
    most_ = most;
    const bool taps_all_meet_input = y_.input >= y_.kernel && x_.input >= x_.kernel;
    return most < FLT_MAX && taps_all_meet_input &&
           least >= most / spread_.most_ratio * spread_.tile;
  }

  // Returns whether the image is wild.
  bool Sum() {
    if (most_ == FLT_MAX) return true;
    constexpr float kLeast = 1e-15f;  // Squares below this would be lost.
    const float most = std::max(most_, FLT_MIN), limit = spread_.most_ratio * spread_.most_ratio;
    int wild = 0;
    std::fill_n(map_, size_, 0.0f);
    for (int y = 0; y < y_.input; ++y) {
      const float* from = norms_ + size_t(y) * x_.input;
      float* to = Cell(y + y_.pad, x_.pad);
      for (int x = 0; x < x_.input; ++x) {
        const float share = from[x] / most;
        wild |= (from[x] > 0) & (share < kLeast);
        to[x] = share * share;
      }
    }
    if (wild) return true;
    BoxSums(Cell(0, 0), y_.kernel, x_.kernel, window_);
    BoxSums(map_, y_.kernel + 2 * reach_y_, x_.kernel + 2 * reach_x_, nearby_);
    for (int y = 0; y < y_.output(); ++y) {
      const float *window = window_ + y * stride_, *nearby = nearby_ + y * stride_;
      for (int x = 0, end = x_.output(); x < end; ++x) {
        wild |= (window[x] > 0) & (nearby[x] > limit * window[x]);
      }
    }
    return wild;
  }

  bool MarkBlanks(uint8_t* blanks) const {
    int any = 0;
    for (int y = 0, width = x_.output(); y < y_.output(); ++y, blanks += width) {
      const float *window = window_ + y * stride_, *nearby = nearby_ + y * stride_;
      for (int x = 0; x < width; ++x) any |= blanks[x] = (window[x] == 0) & (nearby[x] > 0);
    }
    return any;
  }

  // Whether some weight's gradient, a sum over outputs, would drown in the error of that sum.
  bool DrownsATap(const Energies& diffs) const {
    // The gradient's energies at this map's stride, and zero between the rows.
    const size_t count = stride_ * y_.output();
    std::fill_n(columns_, count, 0.0f);
    for (int y = 0; y < y_.output(); ++y) {
      std::copy_n(diffs.Cell(y + diffs.y_.pad, diffs.x_.pad), x_.output(), columns_ + y * stride_);
    }
    const auto weighted = [&](const float* energies) HWY_ATTR {
      Vector sum = Zeros();
      ForEachVector(0, count, [&](size_t i, size_t lanes) HWY_ATTR {
        sum = hn::MulAdd(LoadFirst(columns_ + i, lanes), LoadFirst(energies + i, lanes), sum);
      });
      return floats::Sum(sum);
    };
    const float least = weighted(nearby_) / (spread_.most_ratio * spread_.most_ratio);
    for (int y = 0; y < y_.kernel; ++y) {
      for (int x = 0; x < x_.kernel; ++x) {
        if (weighted(Cell(y, x)) < least) return true;
      }
    }
    return false;
  }

 private:
  // Counted from the corner of the padded input.
  float* Cell(int y, int x) const { return map_ + (y + reach_y_) * stride_ + x + reach_x_; }

  // Each sum is formed anew: a running one would lose the small values beside the large.
  void BoxSums(const float* corner, int rows, int columns, float* sums) const {
    const size_t count = stride_ * y_.output();
    const auto add = [count](const float* from, int terms, size_t step, float* to) HWY_ATTR {
      for (size_t i = 0; i < count; i += kLanes) {
        Vector sum = Load(from + i);
        for (int term = 1; term < terms; ++term) sum += Load(from + i + term * step);
        Store(sum, to + i);
      }
    };
    std::fill(columns_ + count, columns_ + size_, 0.0f);
    add(corner, rows, stride_, columns_);
    add(columns_, columns, 1, sums);
  }

  ConvolutionAxis y_, x_;
  Spread spread_;
  int reach_y_, reach_x_;
  size_t stride_, size_;
  const float* norms_ = nullptr;
  float most_ = 0;
  float *map_ = nullptr, *columns_ = nullptr, *window_ = nullptr, *nearby_ = nullptr;
};

// `shape` leads from `source` to the result. For the weights' gradient, `partner` is the image that
// `source` is multiplied with.
Survey SurveyBatch(const ConvolutionShape& shape, Spread spread, const float* source,
                   const float* partner) {
  const ConvolutionShape back = Reversed(shape);
  const size_t batch = shape.batch, pixels = shape.output_pixels();
  Survey survey = {std::vector<uint8_t>(batch), std::vector<uint8_t>(batch),
                   std::vector<uint8_t>(batch * pixels)};
  Energies sources(shape, spread), partners(back, spread);
  Arrays<> norms(batch * shape.input_pixels()), partner_norms(partner ? batch * pixels : 0);
  Arrays<> scratch(std::max(sources.scratch_size(), partners.scratch_size()),
                   2 * omp_get_max_threads());
  PlaceInWorkspace(norms, partner_norms, scratch);
#pragma omp parallel firstprivate(sources, \
                                      partners) if (batch * shape.input_size() >= kParallelFloats)
  {
    MeasureBatch(shape, source, norms.get());
    if (partner) MeasureBatch(back, partner, partner_norms.get());
    const int mine = 2 * omp_get_thread_num();
#pragma omp for schedule(static) nowait
    for (size_t i = 0; i < batch; ++i) {
      bool even = sources.Open(norms.get() + i * shape.input_pixels(), scratch.get(mine));
      if (partner) even &= partners.Open(partner_norms.get() + i * pixels, scratch.get(mine + 1));
      if (even) continue;
      survey.wild[i] =
          sources.Sum() || (partner && (partners.Sum() || partners.DrownsATap(sources)));
      survey.has_blanks[i] = !survey.wild[i] && sources.MarkBlanks(&survey.blanks[i * pixels]);
    }
  }
  return survey;
}

}  // namespace
}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(SurveyBatch);

Survey SurveyForward(const ConvolutionShape& shape, Spread spread, const float* input) {
  return HWY_DYNAMIC_DISPATCH(SurveyBatch)(shape, spread, input, nullptr);
}

Survey SurveyBackward(const ConvolutionShape& shape, Spread spread, const float* input,
                      const float* output_diff) {
  return HWY_DYNAMIC_DISPATCH(SurveyBatch)(Reversed(shape), spread, output_diff, input);
}

}  // namespace caffe::kernels
#endif
