// Chooses and launches the GPU's pooling kernels.
#include <algorithm>
#include <cub/device/device_segmented_radix_sort.cuh>
#include <stdexcept>
#include <string>
#include <utility>

#include "caffe/kernels/common/gpu/launch.cuh"
#include "caffe/kernels/pooling/gpu/backward.hpp"
#include "caffe/kernels/pooling/gpu/forward.hpp"
#include "caffe/kernels/pooling/gpu/passes.hpp"

namespace caffe::kernels {
namespace pooling_gpu {

template <typename Key>
struct SortLists {
  int segments, entries;
  Key* keys[2];  // The first buffer holds the data.
  int* positions[2];
  int* segment_starts;
  void* scratch;
  size_t scratch_bytes;
};

// Sorts each segment stably by key. With no scratch memory, CUB only says how much it needs.
template <typename Key>
void SortSegments(SortLists<Key>& lists) {
  cub::DoubleBuffer<Key> keys(lists.keys[0], lists.keys[1]);
  cub::DoubleBuffer<int> positions(lists.positions[0], lists.positions[1]);
  const cudaError_t status = cub::DeviceSegmentedRadixSort::SortPairs(
      lists.scratch, lists.scratch_bytes, keys, positions, lists.entries, lists.segments,
      lists.segment_starts, lists.segment_starts + 1, 0, int{8 * sizeof(Key)},
      static_cast<cudaStream_t>(LaunchStream()));
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("Sorting pooling windows: ") + cudaGetErrorString(status));
  }
  if (keys.selector) std::swap(lists.keys[0], lists.keys[1]);
  if (positions.selector) std::swap(lists.positions[0], lists.positions[1]);
}

template <typename T>
struct Clear {
  T* values;

  CAFFE_HOST_DEVICE void operator()(int64_t index) const { values[index] = 0; }
};

template <typename T>
class Passes {
 public:
  static size_t WorkspaceBytes(const PoolProblem<T>& problem) {
    const PoolGeometry& g = problem.geometry;
    if (g.Windows() == 0) return 0;
    if (Sorts(problem)) {
      const Lists lists = ListsIn(nullptr, g);
      return reinterpret_cast<uintptr_t>(lists.scratch) + lists.scratch_bytes;
    }
    return WithReduction(problem.reduction, [&](auto reduction) -> size_t {
      constexpr Reduction kReduction = decltype(reduction)::value;
      if (!SavesMoments(kReduction) || InRegisters<kReduction>(g, [](auto) {})) return 0;
      return g.Windows() * sizeof(MomentsOf<kReduction, T>);
    });
  }

  static void Forward(const ForwardArguments<T>& args, void* workspace) {
    if (args.problem.geometry.Windows() == 0) return;
    WithReduction(args.problem.reduction,
                  [&](auto reduction) { ForwardAs<decltype(reduction)::value>(args, workspace); });
  }

  static void Backward(const BackwardArguments<T>& args, void* workspace) {
    const PoolGeometry& g = args.problem.geometry;
    if (g.Windows() == 0 || g.Cells() == 0) return Each(g.Cells(), Clear<T>{args.input_diff});
    WithReduction(args.problem.reduction, [&](auto reduction) {
      constexpr Reduction kReduction = decltype(reduction)::value;
      BackwardAs<PicksOneCell(kReduction) ? Reduction::kMax : kReduction>(args, workspace);
    });
  }

 private:
  using Lists = SortLists<WordOf<T>>;

  // Bounds the workspace, unless one window has more cells.
  static constexpr int kSortEntries = 1 << 22;
  // Up to here, counting each rank costs less than a sort's passes over memory.
  static constexpr int kMostCountedRanks = 100;

  static constexpr bool SavesMoments(Reduction reduction) {
    return reduction == Reduction::kValueWeighted || reduction == Reduction::kSoftmaxWeighted;
  }

  static bool Sorts(const PoolProblem<T>& problem) {
    return UsesRanks(problem.reduction) && problem.geometry.MostCells() > kMostCountedRanks;
  }

  template <class Work>
  static void Each(int64_t count, const Work& work) {
    Launch(EachIndex<Work>{count, work});
  }

  // Calls use(the first Square that fits), if one does.
  template <Reduction kReduction, class Use>
  static bool InRegisters(const PoolGeometry& g, Use use) {
    const auto fits = [&](auto shape) {
      if (g.Cells() == 0 || !shape.Fits(g.rows) || !shape.Fits(g.cols)) return false;
      use(shape);
      return true;
    };
    if constexpr (sizeof(T) == 4) {
      if (fits(Square<2, 2>()) || fits(Square<3, 2>())) return true;
    }
    if (fits(Square<3, 0>())) return true;
    if constexpr (sizeof(T) == 4 && UsesRanks(kReduction)) return fits(Square<5, 0>());
    return false;
  }

  template <Reduction kReduction>
  static void ForwardAs(const ForwardArguments<T>& args, void* workspace) {
    const PoolGeometry& g = args.problem.geometry;
    const auto small = [&](auto shape) {
      Launch(StripForward<kReduction, decltype(shape), T>::Kernel(args));
    };
    if (InRegisters<kReduction>(g, small)) return;
    if constexpr (UsesRanks(kReduction)) {
      if (Sorts(args.problem)) {
        return SortInChunks(
            g, args.input, workspace, [&](Interval windows, int* order, int* ranks) {
              Each(windows.size(), SortedForward<kReduction, T>{args, windows.begin, order, ranks});
            });
      }
    }
    Each(g.Windows(), WindowForward<kReduction, T>{args});
  }

  template <Reduction kReduction>
  static void BackwardAs(const BackwardArguments<T>& args, void* workspace) {
    const PoolGeometry& g = args.problem.geometry;
    const auto small = [&](auto shape) {
      Launch(TileBackward<kReduction, decltype(shape), T>(args));
    };
    if (InRegisters<kReduction>(g, small)) return;
    auto* const moments = static_cast<MomentsOf<kReduction, T>*>(workspace);
    const auto collect = [&](Interval windows, const int*, const int* ranks) {
      const CellBackward<kReduction, T> cells = {args, windows, moments, ranks};
      Each(cells.Planes().size() * g.PlaneCells(), cells);
    };
    if (kReduction == Reduction::kRankWeighted && Sorts(args.problem)) {
      return SortInChunks(g, args.input, workspace, collect);
    }
    if constexpr (SavesMoments(kReduction)) {
      Each(g.Windows(), SaveMoments<kReduction, T>{args, moments});
    }
    collect({0, g.Windows()}, nullptr, nullptr);
  }

  static Lists ListsIn(void* workspace, const PoolGeometry& g) {
    Lists lists = {};
    lists.segments = std::clamp(kSortEntries / g.MostCells(), 1, g.Windows());
    lists.entries = lists.segments * g.MostCells();
    uintptr_t next = reinterpret_cast<uintptr_t>(workspace);
    const auto take = [&](auto*& array, size_t count) {
      array = reinterpret_cast<std::remove_reference_t<decltype(array)>>(next);
      next += (count * sizeof(*array) + 255) / 256 * 256;
    };
    for (auto& keys : lists.keys) take(keys, lists.entries);
    for (auto& positions : lists.positions) take(positions, lists.entries);
    take(lists.segment_starts, lists.segments + 1);
    SortSegments(lists);
    lists.scratch = reinterpret_cast<void*>(next);
    return lists;
  }

  // Calls use(some windows, their cells by rank, their ranks by cell) until all are done.
  template <class Use>
  static void SortInChunks(const PoolGeometry& g, const T* input, void* workspace, Use use) {
    Lists lists = ListsIn(workspace, g);
    for (int first = 0; first < g.Windows(); first += lists.segments) {
      lists.segments = std::min(lists.segments, g.Windows() - first);
      lists.entries = lists.segments * g.MostCells();
      Each(lists.entries,
           ListCells<T>{g, input, first, lists.keys[0], lists.positions[0], lists.segment_starts});
      SortSegments(lists);
      Each(lists.entries, InvertOrder{g.MostCells(), lists.positions[0], lists.positions[1]});
      use({first, first + lists.segments}, lists.positions[0], lists.positions[1]);
    }
  }
};

}  // namespace pooling_gpu

template <typename T>
size_t PoolWorkspaceBytesGpu(const PoolProblem<T>& problem) {
  return pooling_gpu::Passes<T>::WorkspaceBytes(problem);
}

template <typename T>
void PoolForwardGpu(const PoolProblem<T>& problem, const T* input, T* output, int* picked, T* mask,
                    void* workspace) {
  pooling_gpu::Passes<T>::Forward({problem, input, output, picked, mask}, workspace);
}

template <typename T>
void PoolBackwardGpu(const PoolProblem<T>& problem, const T* input, const int* picked,
                     const T* output_diff, T* input_diff, void* workspace) {
  pooling_gpu::Passes<T>::Backward({problem, input, picked, output_diff, input_diff}, workspace);
}

#define INSTANTIATE_POOLING(T)                                                        \
  template size_t PoolWorkspaceBytesGpu(const PoolProblem<T>&);                       \
  template void PoolForwardGpu(const PoolProblem<T>&, const T*, T*, int*, T*, void*); \
  template void PoolBackwardGpu(const PoolProblem<T>&, const T*, const int*, const T*, T*, void*)
INSTANTIATE_POOLING(float);
INSTANTIATE_POOLING(double);

}  // namespace caffe::kernels
