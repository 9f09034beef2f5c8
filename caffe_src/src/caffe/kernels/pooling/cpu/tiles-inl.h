// Sliding tiles that hold one stream of memory in each lane. A cell of a tile is one vector.
#if defined(CAFFE_KERNELS_POOLING_CPU_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_POOLING_CPU_TILES_INL_H_
#undef CAFFE_KERNELS_POOLING_CPU_TILES_INL_H_
#else
#define CAFFE_KERNELS_POOLING_CPU_TILES_INL_H_
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "caffe/kernels/common/cpu/partial-inl.h"
#include "caffe/kernels/common/cpu/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::kernels::HWY_NAMESPACE::pooling {
using namespace hwy::HWY_NAMESPACE;  // NOLINT: window_math-inl.h uses the bare names.

template <typename T>
constexpr int kLanes = static_cast<int>(MaxLanes(ScalableTag<T>()));

// Transposes a square of vectors between load(i) and store(i, vector).
template <typename T, class LoadRow, class StoreRow>
HWY_INLINE void Transpose(LoadRow load, StoreRow store) {
  constexpr int kSide = kLanes<T>;
  Vec<ScalableTag<T>> rows[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) rows[i] = load(i);
  TransposeSquare(rows);
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) store(i, rows[i]);
}

// How early a cell moves to the nearest cache, where the channels are the last axis.
constexpr int64_t kCellsAhead = 16;

// The cells that a tile needs in order to show `span` of them at a time.
template <typename T>
constexpr int64_t TileCells(int64_t span) {
  return span + std::clamp<int64_t>(span, 128, 4096) + 2 * kLanes<T>;
}

// Lane i's stream is cells `begin` to `end` of array + offsets[i]. Requests only move forward.
// With `channels` above 1, its cell c is array[c * channels + first_channel + i] instead.
template <typename T>
struct LaneStream {
  const int* offsets;
  int64_t begin, end;
  T* tile;
  int64_t span;
  int channels, first_channel;

  int64_t ChannelsAt(int64_t cell) const { return cell * channels + first_channel; }
};

template <typename T>
class SlidingTile {
 protected:
  static constexpr int kSide = kLanes<T>;

  SlidingTile(const LaneStream<T>& stream, int64_t origin)
      : stream_(stream), origin_(origin), filled_(origin), in_one_block_(InOneBlock(stream)) {}

  // Starts fetching as many cells as one step at `cell` moves. Memory is fastest in order, so where
  // the streams form one small block, they come from the block that follows it.
  template <int kForWriting>
  HWY_INLINE void Prefetch(const T* array, int64_t cell) const {
    if (in_one_block_) {
      const T* next = array + stream_.begin + (stream_.end + cell - 2 * stream_.begin) * kSide;
      for (int i = 0; i < kSide * kSide; i += 64 / sizeof(T)) {
        __builtin_prefetch(next + i, kForWriting, 2);
      }
    } else {
      for (int i = 0; i < kSide; ++i) {
        __builtin_prefetch(array + cell + stream_.offsets[i] + 512 / sizeof(T), kForWriting, 2);
      }
    }
  }

  // The same where the channels are last: each group of them fetches its share of the next block.
  template <class Value>
  HWY_INLINE Value* NextBlock(Value* array, int64_t cell) const {
    return array + stream_.end * stream_.channels +
           (stream_.end - stream_.begin) * stream_.first_channel + (cell - stream_.begin) * Width();
  }

  // The lanes that hold a channel.
  int Width() const { return std::min(kSide, stream_.channels - stream_.first_channel); }

  T* At(int64_t cell) const { return stream_.tile + (cell - origin_) * kSide; }

  // Makes room up to `last`, keeping the cells from `first` on. Moving a few cells early keeps the
  // tile in the nearest cache.
  void Slide(int64_t first, int64_t last) {
    const int64_t kept = filled_ - first;
    if (kept * 4 > last - filled_ && last + kSide - origin_ <= TileCells<T>(stream_.span)) return;
    if (kept > 0 && first > origin_)
      std::memmove(stream_.tile, At(first), kept * kSide * sizeof(T));
    origin_ = first;
  }

  // How many cells to move next. On a long stream the first step reaches a vector boundary.
  int Step(const T* at, int64_t cell) const {
    const int64_t left = stream_.end - cell;
    const int skew = reinterpret_cast<uintptr_t>(at) / sizeof(T) % kSide;
    return static_cast<int>(left > 16 * kSide ? kSide - skew : std::min<int64_t>(left, kSide));
  }

  LaneStream<T> stream_;
  int64_t origin_, filled_;

 private:
  static bool InOneBlock(const LaneStream<T>& stream) {
    const int64_t length = stream.end - stream.begin;
    return stream.offsets[kSide - 1] == (kSide - 1) * length &&
           length * kSide * sizeof(T) <= 256 << 10;
  }

  bool in_one_block_;
};

template <typename T>
class LaneReader : SlidingTile<T> {
  using Base = SlidingTile<T>;
  using Base::filled_, Base::kSide, Base::stream_;

 public:
  LaneReader(const T* array, int64_t array_size, const LaneStream<T>& stream)
      : Base(stream, stream.begin),
        array_(array),
        array_size_(array_size),
        last_whole_(array_size - kSide -
                    *std::max_element(stream.offsets, stream.offsets + kSide)) {}

  const T* Cells(int64_t first, int64_t last) {
    if (last > filled_) Fill(first, last);
    return this->At(first);
  }

 private:
  HWY_NOINLINE void Fill(int64_t first, int64_t last) {
    const ScalableTag<T> d;
    const int* const offsets = stream_.offsets;
    filled_ = std::max(filled_, first);
    this->Slide(first, last);
    if (stream_.channels > 1) return CopyChannels(last);
    while (filled_ < last) {
      const T* from = array_ + filled_;
      T* to = this->At(filled_);
      const int step = this->Step(from, filled_);
      const auto store = [&](int i, auto v) HWY_ATTR { Store(v, d, to + i * kSide); };
      if (filled_ <= last_whole_) {
        this->template Prefetch<0>(array_, filled_);
        Transpose<T>([&](int i) HWY_ATTR { return LoadU(d, from + offsets[i]); }, store);
      } else {  // A whole vector would reach past the array.
        for (int cell = 0; cell < step; ++cell) {
          for (int i = 0; i < kSide; ++i) to[cell * kSide + i] = from[offsets[i] + cell];
        }
      }
      filled_ += step;
    }
  }

  HWY_INLINE void CopyChannels(int64_t last) {
    const ScalableTag<T> d;
    const int width = this->Width(), channels = stream_.channels;
    const auto used = FirstN(d, width);
    const T* from = array_ + stream_.ChannelsAt(filled_);
    const T* const end = array_ + array_size_;
    const T* next = this->NextBlock(array_, filled_);
    T* to = this->At(filled_);
    for (int64_t left = last - filled_; left > 0; --left) {
      __builtin_prefetch(next, 0, 2);
      __builtin_prefetch(from + kCellsAhead * channels, 0, 3);
      Store(end - from >= kSide ? IfThenElseZero(used, LoadU(d, from)) : LoadUpTo(d, from, width),
            d, to);
      from += channels, next += width, to += kSide;
    }
    filled_ = last;
  }

  const T* array_;
  int64_t array_size_, last_whole_;
};

// Cells before the stream's begin or past its end may be used too, but do not reach the array.
template <typename T>
class LaneWriter : SlidingTile<T> {
  using Base = SlidingTile<T>;
  using Base::filled_, Base::kSide, Base::stream_;

 public:
  // With `accumulate`, cells start at 0. `bypass_cache` suits arrays that no cache could keep.
  LaneWriter(T* array, const LaneStream<T>& stream, int64_t first_used, bool accumulate,
             bool bypass_cache)
      : Base(stream, std::min(first_used, stream.begin)),
        array_(array),
        written_(stream.begin),
        accumulate_(accumulate),
        bypass_cache_(bypass_cache && std::all_of(stream.offsets, stream.offsets + kSide,
                                                  [](int offset) { return offset % kSide == 0; })) {
  }

  // The cells before `first` are final.
  T* Cells(int64_t first, int64_t last) {
    while (filled_ < first) Open(filled_, std::min(first, filled_ + stream_.span));
    if (last > filled_) Open(first, last);
    return this->At(first);
  }

  void Finish() {
    if (filled_ < stream_.end) Cells(stream_.end, stream_.end);
    Write(stream_.end);
    if (bypass_cache_) hwy::FlushStream();
  }

 private:
  HWY_NOINLINE void Open(int64_t first, int64_t last) {
    Write(first);
    this->Slide(written_ < stream_.end ? std::min(first, written_) : first, last);
    if (accumulate_) std::memset(this->At(filled_), 0, (last - filled_) * kSide * sizeof(T));
    filled_ = last;
  }

  HWY_NOINLINE void Write(int64_t final_cells) {
    const ScalableTag<T> d;
    const int* const offsets = stream_.offsets;
    if (array_ == nullptr) written_ = std::max(written_, final_cells);
    if (stream_.channels > 1) return CopyChannels(std::min(final_cells, stream_.end));
    while (written_ < stream_.end) {
      T* to = array_ + written_;
      const int step = this->Step(to, written_);
      if (written_ + step > final_cells) return;
      const T* from = this->At(written_);
      const auto load = [&](int i) HWY_ATTR { return Load(d, from + i * kSide); };
      if (step < kSide) {  // What follows may belong to another thread.
        Transpose<T>(load, [&](int i, auto v) HWY_ATTR { StoreUpTo(v, d, to + offsets[i], step); });
      } else if (bypass_cache_ && reinterpret_cast<uintptr_t>(to) % 64 == 0 &&
                 kSide * sizeof(T) == 64) {
        Transpose<T>(load, [&](int i, auto v) HWY_ATTR { Stream(v, d, to + offsets[i]); });
      } else {
        this->template Prefetch<1>(array_, written_);
        Transpose<T>(load, [&](int i, auto v) HWY_ATTR { StoreU(v, d, to + offsets[i]); });
      }
      written_ += step;
    }
  }

  HWY_INLINE void CopyChannels(int64_t last) {
    if (written_ >= last) return;
    const ScalableTag<T> d;
    const int width = this->Width(), channels = stream_.channels;
    const T* from = this->At(written_);
    T* to = array_ + stream_.ChannelsAt(written_);
    T* next = this->NextBlock(array_, written_);
    for (int64_t left = last - written_; left > 0; --left) {
      __builtin_prefetch(next, 1, 2);
      __builtin_prefetch(to + kCellsAhead * channels, 1, 3);
      // With few channels, the next cells overwrite the spare lanes.
      const bool is_overwritten = width == channels && left * channels >= kSide;
      StoreUpTo(Load(d, from), d, to, is_overwritten ? kSide : width);
      from += kSide, next += width, to += channels;
    }
    written_ = last;
  }

  T* array_;  // If null, nothing is kept.
  int64_t written_;
  bool accumulate_, bypass_cache_;
};

}  // namespace caffe::kernels::HWY_NAMESPACE::pooling
HWY_AFTER_NAMESPACE();

#endif  // CAFFE_KERNELS_POOLING_CPU_TILES_INL_H_
