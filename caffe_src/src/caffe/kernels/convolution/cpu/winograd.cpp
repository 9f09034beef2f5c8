// 3x3 convolution by Winograd's tiles: 36 multiplications for 16 outputs, instead of 144.
//
// Lanes hold channels. The batch passes in blocks of tile rows. A block's input is transformed
// whole; its outputs are then made one panel of filters at a time, and never leave the cache. With
// light weights each thread takes blocks of its own. With heavy ones, or few blocks, the threads
// share each block and divide its panels, so that no weight is read twice.

#include <omp.h>

#include <algorithm>

#include "caffe/kernels/convolution/cpu/algorithms.hpp"
#include "caffe/kernels/convolution/kept_weights.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe/kernels/convolution/cpu/winograd.cpp"
#include <hwy/foreach_target.h>

#include "caffe/kernels/convolution/cpu/canvas-inl.h"
#include "caffe/kernels/convolution/cpu/winograd-inl.h"
#include "caffe/kernels/gemm/cpu/products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE {
namespace {

using namespace canvases;
using namespace products;
using namespace winograd;

constexpr int kTile = kWinogradTile, kStep = kWinogradStep, kPoints = kTile * kTile, kTaps = 9;

// For each point and each group of channels, a vector for each tile, or for each input channel.
struct Transformed {
  // Odd numbers of cache lines spread the groups and the points over the cache's sets.
  Transformed(int groups, int length)
      : group_stride(RoundUp(length * kLanes, kCacheLineFloats) | kCacheLineFloats),
        point_stride(groups * group_stride | kCacheLineFloats) {}

  size_t size() const { return kPoints * point_stride; }
  Transformed At(float* memory) const {
    Transformed placed = *this;
    placed.values = memory;
    return placed;
  }
  float* Point(int point) const { return values + point * point_stride; }
  Square Of(int group, int index) const {
    return {values + group * group_stride + index * kLanes, ptrdiff_t(kTile * point_stride),
            ptrdiff_t(point_stride)};
  }
  Upcoming Ahead(int point) const {
    constexpr size_t kPiece = 2 * kCacheLineFloats;
    return {Point(point), point < kPoints ? point_stride / kPiece : 0, kPiece, kPiece};
  }

  size_t group_stride, point_stride;
  float* values = nullptr;
};

// One point's product with a panel. Forward, its rows are tiles and it sums over input channels;
// for the weights' gradient it is the other way round.
template <bool kOverTiles>
struct PointProduct {
  static constexpr int kMaxVectors = kRealBlockVectors;

  int rows, columns, depth;
  const float* inputs;
  size_t input_stride;
  const float* panel;
  size_t panel_stride;
  float* result;
  size_t result_stride;
  bool accumulate;

  template <int kRows, int kVectors>
  HWY_NOINLINE void Block(int row, int) const {
    const PointProduct self = *this;
    Vector sums[kRows][kVectors];
    const float* left[kRows];
    float* const out = self.result + row * kLanes;
    CAFFE_UNROLLED for (int r = 0; r < kRows; ++r) {
      const size_t at = row + r;
      left[r] = self.inputs + (kOverTiles ? at / kLanes * self.input_stride + at % kLanes
                                          : row * kLanes + r * kLanes);
      CAFFE_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = Zeros();
    }
    const auto add = [&](size_t offset, const float* right) HWY_ATTR
        __attribute__((always_inline)) {
          Vector values[kVectors];
          CAFFE_UNROLLED for (int v = 0; v < kVectors; ++v) values[v] =
              Load(right + v * self.panel_stride);
          CAFFE_UNROLLED for (int r = 0; r < kRows; ++r) {
            const Vector factor = Splat(left[r][offset]);
            CAFFE_UNROLLED for (int v = 0; v < kVectors; ++v) {
              sums[r][v] = hn::MulAdd(factor, values[v], sums[r][v]);
            }
          }
        };
    if constexpr (kOverTiles) {
#pragma GCC unroll 2
      for (size_t at = 0; at < size_t(self.depth) * kLanes; at += kLanes) add(at, self.panel + at);
    } else {
      constexpr int kTogether = std::min(kLanes, 4);
      const float* right = self.panel;
      for (size_t k = 0; k < size_t(self.depth); k += kTogether, right += kTogether * kLanes) {
        const size_t offset = k / kLanes * self.input_stride + k % kLanes;
        CAFFE_UNROLLED for (int i = 0; i < kTogether; ++i) add(offset + i, right + i * kLanes);
      }
    }
    CAFFE_UNROLLED for (int v = 0; v < kVectors; ++v) {
      CAFFE_UNROLLED for (int r = 0; r < kRows; ++r) {
        float* to = out + v * self.result_stride + r * kLanes;
        Store(kOverTiles && self.accumulate ? sums[r][v] + Load(to) : sums[r][v], to);
      }
    }
  }
};

// A block's tile rows in one image.
struct Segment {
  int image, first_row, rows, first_tile;
};

// How the work is cut.
struct Plan {
  explicit Plan(const ConvolutionShape& s)
      : tile_rows(CeilDiv(s.y.output(), kStep)),
        tile_columns(CeilDiv(s.x.output(), kStep)),
        all_rows(s.batch * tile_rows),
        in_groups(CeilDiv(s.in_channels, kLanes)),
        out_groups(CeilDiv(s.out_channels, kLanes)),
        threads(omp_get_max_threads()) {
    constexpr int kLightWeights = 96 * 96, kLeastTiles = 48, kSharedTiles = 96;
    constexpr int kCachedTileChannels = 1 << 10;
    shared = s.in_channels * s.out_channels > kLightWeights ||
             size_t(all_rows) * tile_columns < size_t(threads) * kLeastTiles / 2;
    const int tiles =
        shared ? kSharedTiles : std::clamp(kCachedTileChannels / s.in_channels, kLeastTiles, 128);
    int rows = CeilDiv(tiles, tile_columns);
    if (rows > tile_rows) rows = RoundUp(rows, tile_rows);
    blocks = CeilDiv(all_rows, rows);
    if (!shared) blocks = std::min<int>(RoundUp(blocks, threads), all_rows);
    block_rows = CeilDiv(all_rows, blocks);
    blocks = CeilDiv(all_rows, block_rows);
    panel_groups = std::clamp(out_groups / (shared ? threads : 1), 1, kRealBlockVectors);
    panels = CeilDiv(out_groups, panel_groups);
  }

  int Rows(int block) const { return std::min(block_rows, all_rows - block * block_rows); }
  int Segments(int block) const {
    const int first = block * block_rows;
    return (first + Rows(block) - 1) / tile_rows - first / tile_rows + 1;
  }
  Segment SegmentOf(int block, int index) const {
    const int start = block * block_rows, image = start / tile_rows + index;
    const int first = std::max(start, image * tile_rows);
    const int end = std::min(start + Rows(block), (image + 1) * tile_rows);
    return {image, first - image * tile_rows, end - first, (first - start) * tile_columns};
  }
  int Groups(int panel) const { return std::min(panel_groups, out_groups - panel * panel_groups); }

  int tile_rows, tile_columns, all_rows, in_groups, out_groups, threads;
  bool shared;
  int block_rows, blocks, panel_groups, panels;
};

// Each thread works on a copy of this.
class Winograd {
 public:
  explicit Winograd(const ConvolutionShape& shape)
      : shape_(shape),
        plan_(shape),
        depth_(plan_.in_groups * kLanes),
        inputs_(plan_.in_groups, plan_.block_rows * plan_.tile_columns),
        outputs_(plan_.panel_groups, plan_.block_rows * plan_.tile_columns),
        weights_(plan_.panel_groups, depth_),
        input_canvas_(CanvasRows() + 2, plan_.tile_columns * kStep + 2, shape.x.pad),
        output_canvas_(CanvasRows(), plan_.tile_columns * kStep, 0) {}

  // With `reversed`, the weights are those of the convolution whose input gradient this is.
  void Forward(const ConvolutionForwardArgs& args, bool reversed) {
    const bool just_in_time = !args.kept && plan_.shared && plan_.blocks == 1;
    Arrays<> panels(weights_.size(), just_in_time ? plan_.threads : args.kept ? 0 : plan_.panels);
    Allocate(panels);
    bool prepare = !just_in_time;
    if (args.kept) {
      const auto form = args.kept->Find(&kWinogradConvolution, kLanes * 100 + plan_.panel_groups,
                                        plan_.panels * weights_.size());
      panels.PlaceAt(form.values);
      prepare = form.is_new;
    }
#pragma omp parallel num_threads(plan_.threads)
    {
      Winograd mine = OnThisThread();
      if (prepare) {
#pragma omp for schedule(static)
        for (int group = 0; group < plan_.out_groups; ++group) {
          mine.TransformWeights(args.weights, reversed, group,
                                panels.get(group / plan_.panel_groups));
        }
      }
      mine.ForEachBlock(args.input, true, [&](int block, int panel) HWY_ATTR {
        float* weights = panels.get(just_in_time ? omp_get_thread_num() : panel);
        for (int i = 0; just_in_time && i < plan_.Groups(panel); ++i) {
          mine.TransformWeights(args.weights, reversed, panel * plan_.panel_groups + i, weights);
        }
        mine.MultiplyByWeights(block, panel, weights_.At(weights));
        mine.RestoreOutputs(block, panel, args);
      });
    }
  }

  void WeightGradient(const ConvolutionBackwardArgs& args) {
    const bool just_in_time = plan_.shared && plan_.blocks == 1;
    const int copies = plan_.shared ? 1 : plan_.threads;
    Arrays<> sums(weights_.size(), just_in_time ? plan_.threads : copies * plan_.panels);
    Allocate(sums);
#pragma omp parallel num_threads(plan_.threads)
    {
      Winograd mine = OnThisThread();
      const int thread = omp_get_thread_num(), first_sum = plan_.shared ? 0 : thread * plan_.panels;
      if (!plan_.shared) std::fill(sums.get(first_sum), sums.get(first_sum + plan_.panels), 0.0f);
      mine.ForEachBlock(args.input, false, [&](int block, int panel) HWY_ATTR {
        float* sum = sums.get(just_in_time ? thread : first_sum + panel);
        mine.TransformOutputDiffs(block, panel, args.output_diff);
        mine.MultiplyByDiffs(block, panel, weights_.At(sum), !plan_.shared || block > 0);
        for (int i = 0; plan_.shared && block + 1 == plan_.blocks && i < plan_.Groups(panel); ++i) {
          mine.RestoreWeightDiff(panel * plan_.panel_groups + i, sum, args.weight_diff);
        }
      });
      if (!plan_.shared) {
#pragma omp barrier
#pragma omp for schedule(static)
        for (size_t i = 0; i < plan_.panels * weights_.size(); i += kLanes) {
          Vector sum = Load(sums.get() + i);
          for (int copy = 1; copy < omp_get_num_threads(); ++copy)
            sum += Load(sums.get(copy * plan_.panels) + i);
          Store(sum, sums.get() + i);
        }
#pragma omp for schedule(static) nowait
        for (int group = 0; group < plan_.out_groups; ++group) {
          mine.RestoreWeightDiff(group, sums.get(group / plan_.panel_groups), args.weight_diff);
        }
      }
    }
  }

 private:
  int CanvasRows() const { return std::min(plan_.block_rows, plan_.tile_rows) * kStep; }
  size_t KernelsSize() const { return size_t(depth_) * kTaps * kLanes; }

  void Allocate(Arrays<>& panels) {
    input_memory_ = Arrays<>(inputs_.size(), plan_.shared ? 1 : plan_.threads);
    const size_t canvases = input_canvas_.size() + output_canvas_.size();
    thread_memory_ = Arrays<>(outputs_.size() + canvases + KernelsSize(), plan_.threads);
    PlaceInWorkspace(input_memory_, thread_memory_, panels);
  }

  Winograd OnThisThread() const {
    Winograd mine = *this;
    const int thread = omp_get_thread_num();
    mine.inputs_.values = input_memory_.get(plan_.shared ? 0 : thread);
    mine.outputs_.values = thread_memory_.get(thread);
    mine.input_canvas_.Open(mine.outputs_.values + outputs_.size());
    mine.output_canvas_.Open(mine.input_canvas_.cells + input_canvas_.size());
    mine.kernels_ = mine.output_canvas_.cells + output_canvas_.size();
    return mine;
  }

  // Transforms each block's input, and then calls work(block, panel) for each panel. Sums that a
  // thread keeps over its blocks need a fixed share of them, or runs would differ.
  template <typename Work>
  void ForEachBlock(const float* input, bool any_share, Work work) const {
    if (plan_.shared) {
      for (int block = 0; block < plan_.blocks; ++block) {
#pragma omp for schedule(guided)
        for (int task = 0; task < plan_.Segments(block) * plan_.in_groups; ++task) {
          TransformInputs(block, task, input);
        }
#pragma omp for schedule(dynamic)
        for (int panel = 0; panel < plan_.panels; ++panel) work(block, panel);
      }
      return;
    }
    const auto alone = [&](int block) HWY_ATTR {
      for (int task = 0; task < plan_.Segments(block) * plan_.in_groups; ++task) {
        TransformInputs(block, task, input);
      }
      for (int panel = 0; panel < plan_.panels; ++panel) work(block, panel);
    };
    if (any_share) {
#pragma omp for schedule(guided) nowait
      for (int block = 0; block < plan_.blocks; ++block) alone(block);
    } else {
#pragma omp for schedule(static) nowait
      for (int block = 0; block < plan_.blocks; ++block) alone(block);
    }
  }

  // Calls visit(its square on the canvas, its index in the block) for each tile of a segment.
  template <typename Visit>
  HWY_INLINE void ForEachTile(const Segment segment, const Canvas canvas, Visit visit) const {
    const int columns = plan_.tile_columns;
    for (int y = 0, tile = segment.first_tile; y < segment.rows; ++y) {
      for (int x = 0; x < columns; ++x, ++tile) {
        visit(Square{canvas.At(y * kStep, x * kStep), ptrdiff_t(canvas.row_stride), kLanes}, tile);
      }
    }
  }

  HWY_NOINLINE void TransformInputs(int block, int task, const float* input) const {
    const Segment segment = plan_.SegmentOf(block, task / plan_.in_groups);
    const int group = task % plan_.in_groups, top = segment.first_row * kStep - shape_.y.pad;
    input_canvas_.Draw(Images::Input(shape_, input), segment.image, group * kLanes, top,
                       top + segment.rows * kStep + 2);
    ForEachTile(segment, input_canvas_, [to = inputs_, group](Square pixels, int tile) HWY_ATTR {
      Transform<InputRule>(pixels, to.Of(group, tile));
    });
  }

  // Calls visit(segment, group in the panel, its first channel, first row, end row).
  template <typename Visit>
  HWY_INLINE void ForEachOutputGroup(int block, int panel, Visit visit) const {
    for (int index = 0; index < plan_.Segments(block); ++index) {
      const Segment segment = plan_.SegmentOf(block, index);
      const int top = segment.first_row * kStep;
      for (int group = 0; group < plan_.Groups(panel); ++group) {
        visit(segment, group, (panel * plan_.panel_groups + group) * kLanes, top,
              top + segment.rows * kStep);
      }
    }
  }

  HWY_NOINLINE void RestoreOutputs(int block, int panel, const ConvolutionForwardArgs& args) const {
    ForEachOutputGroup(
        block, panel, [&](Segment segment, int group, int c, int top, int end) HWY_ATTR {
          const Finish finish(args, c, shape_.out_channels);
          ForEachTile(segment, output_canvas_,
                      [&finish, from = outputs_, group](Square pixels, int tile) HWY_ATTR {
                        Transform<OutputRule>(from.Of(group, tile), pixels, finish);
                      });
          output_canvas_.Save(Images::Output(shape_, args.output), segment.image, c, top, end);
        });
  }

  HWY_NOINLINE void TransformOutputDiffs(int block, int panel, const float* diff) const {
    ForEachOutputGroup(
        block, panel, [&](Segment segment, int group, int c, int top, int end) HWY_ATTR {
          output_canvas_.Draw(Images::Output(shape_, diff), segment.image, c, top, end);
          ForEachTile(segment, output_canvas_,
                      [to = outputs_, group](Square pixels, int tile)
                          HWY_ATTR { Transform<OutputDiffRule>(pixels, to.Of(group, tile)); });
        });
  }

  void MultiplyByWeights(int block, int panel, const Transformed weights) const {
    const int tiles = plan_.Rows(block) * plan_.tile_columns;
    for (int point = 0; point < kPoints; ++point) {
      Multiply(
          PointProduct<false>{tiles, plan_.Groups(panel) * kLanes, depth_, inputs_.Point(point),
                              inputs_.group_stride, weights.Point(point), weights.group_stride,
                              outputs_.Point(point), outputs_.group_stride, false},
          plan_.shared ? weights.Ahead(point + 1) : Upcoming{});
    }
  }

  void MultiplyByDiffs(int block, int panel, const Transformed sums, bool accumulate) const {
    const int tiles = plan_.Rows(block) * plan_.tile_columns;
    for (int point = 0; point < kPoints; ++point) {
      Multiply(PointProduct<true>{shape_.in_channels, plan_.Groups(panel) * kLanes, tiles,
                                  inputs_.Point(point), inputs_.group_stride, outputs_.Point(point),
                                  outputs_.group_stride, sums.Point(point), sums.group_stride,
                                  accumulate},
               plan_.shared ? sums.Ahead(point + 1) : Upcoming{});
    }
  }

  // A filter is a plane whose pixels are its taps, channel after channel.
  Planes Filters(const float* weights, int group) const {
    const size_t taps = size_t(shape_.in_channels) * kTaps;
    return {weights + group * kLanes * taps, taps, shape_.out_channels - group * kLanes, taps,
            taps};
  }
  Square Kernel(int c) const { return {kernels_ + c * kTaps * kLanes, 3 * kLanes, kLanes}; }

  HWY_NOINLINE void TransformWeights(const float* weights, bool reversed, int group,
                                     float* panel) const {
    const int channels = shape_.in_channels, filters = shape_.out_channels, first = group * kLanes;
    if (!reversed) ToCells(Filters(weights, group), kernels_, KernelsSize());
    for (int c = 0; reversed && c < channels; ++c) {
      const float* kernels = weights + (size_t(c) * filters + first) * kTaps;
      ToCells({kernels, kTaps, filters - first, kTaps, kTaps}, Kernel(c).first, kTaps * kLanes);
    }
    std::fill(Kernel(channels).first, Kernel(depth_).first, 0.0f);
    const Transformed to = weights_.At(panel);
    for (int c = 0; c < depth_; ++c) {
      Square kernel = Kernel(c);
      if (reversed) kernel = {kernel.first + (kTaps - 1) * kLanes, -3 * kLanes, -kLanes};
      Transform<KernelRule>(kernel, to.Of(group % plan_.panel_groups, c));
    }
  }

  HWY_NOINLINE void RestoreWeightDiff(int group, float* panel, float* weight_diff) const {
    const Transformed from = weights_.At(panel);
    for (int c = 0; c < shape_.in_channels; ++c) {
      Transform<KernelDiffRule>(from.Of(group % plan_.panel_groups, c), Kernel(c));
    }
    ToPlanes<true>(kernels_, KernelsSize(), Filters(weight_diff, group));
  }

  ConvolutionShape shape_;
  Plan plan_;
  int depth_;
  Transformed inputs_, outputs_, weights_;
  Canvas input_canvas_, output_canvas_;
  float* kernels_ = nullptr;
  Arrays<> input_memory_{0}, thread_memory_{0};
};

void BiasGradient(const ConvolutionShape& shape, const ConvolutionBackwardArgs& args) {
  const size_t pixels = shape.output_pixels();
#pragma omp parallel for schedule(static)
  for (int c = 0; c < shape.out_channels; ++c) {
    Vector total = Zeros();
    for (int image = 0; image < shape.batch; ++image) {
      const float* plane = args.output_diff + image * shape.output_size() + c * pixels;
      Vector sum = Zeros();
      ForEachVector(0, pixels,
                    [&](size_t i, size_t count) HWY_ATTR { sum += LoadFirst(plane + i, count); });
      total += sum;
    }
    args.bias_diff[c] += Sum(total);
  }
}

void WinogradForward(const ConvolutionShape& shape, const ConvolutionForwardArgs& args) {
  Winograd(shape).Forward(args, false);
}

void WinogradBackward(const ConvolutionShape& shape, const ConvolutionBackwardArgs& args) {
  if (args.bias_diff) BiasGradient(shape, args);
  if (args.weight_diff) Winograd(shape).WeightGradient(args);
  if (args.input_diff) {
    Winograd(Reversed(shape))
        .Forward({args.output_diff, args.weights, nullptr, args.input_diff}, true);
  }
}

}  // namespace
}  // namespace caffe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::kernels {

HWY_EXPORT(WinogradForward);
HWY_EXPORT(WinogradBackward);

const ConvolutionAlgorithm kWinogradConvolution = {
    "winograd", [](auto& shape, auto& args) { HWY_DYNAMIC_DISPATCH(WinogradForward)(shape, args); },
    [](auto& shape, auto& args) { HWY_DYNAMIC_DISPATCH(WinogradBackward)(shape, args); },
    Spread{kWinogradTile, 256}};

}  // namespace caffe::kernels
#endif
