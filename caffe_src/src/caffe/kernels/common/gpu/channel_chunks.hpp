// Sums over each channel of an NCHW array, without atomics: a block takes one chunk of a channel,
// and a second kernel adds the chunks in order.
#ifndef CAFFE_KERNELS_COMMON_GPU_CHANNEL_CHUNKS_HPP_
#define CAFFE_KERNELS_COMMON_GPU_CHANNEL_CHUNKS_HPP_

#include "caffe/kernels/common/gpu/block_kernel.hpp"
#include "caffe/kernels/common/gpu/divisor.hpp"

namespace caffe::kernels {

struct ChannelChunks {
  static constexpr int kThreads = 256, kPerThread = 16, kValues = kThreads * kPerThread;

  Divisor channels, pixels;
  int samples, chunks;  // Of one channel.

  ChannelChunks(int batch, int channel_count, int pixel_count)
      : channels(channel_count),
        pixels(pixel_count),
        samples(batch * pixel_count),
        chunks(CeilDiv(samples, kValues)) {}

  // Neighbouring blocks take neighbouring channels, which share cache lines if planes are small.
  int64_t Blocks() const { return int64_t{channels.value} * chunks; }
  CAFFE_HOST_DEVICE int Block(int chunk, int channel) const {
    return chunk * channels.value + channel;
  }
  CAFFE_HOST_DEVICE int Channel(int block) const { return channels.Remainder(block); }
  CAFFE_HOST_DEVICE int Size(int block) const {
    const int left = samples - channels.Quotient(block) * kValues;
    return left < kValues ? left : kValues;
  }
  // Where the block's value number `index` lies in the array.
  CAFFE_HOST_DEVICE int Offset(int block, int index) const {
    const int sample = channels.Quotient(block) * kValues + index, image = pixels.Quotient(sample);
    return (image * (channels.value - 1) + Channel(block)) * pixels.value + sample;
  }

  // Calls visit(slot below kPerThread, offset) for each of a thread's values.
  template <class Visit>
  CAFFE_HOST_DEVICE void ForEach(int block, int thread, Visit visit) const {
    const int size = Size(block);
    CAFFE_DEVICE_UNROLL
    for (int slot = 0; slot < kPerThread; ++slot) {
      const int index = slot * kThreads + thread;
      if (index < size) visit(slot, Offset(block, index));
    }
  }
};

// In shared memory. Every thread sets its term in one phase; after Add, any may ask for the total.
template <typename T, int kSums = 1>
struct BlockSums {
  static constexpr int kSide = 16;
  static_assert(kSide * kSide == ChannelChunks::kThreads);

  T terms[kSums][kSide * kSide], columns[kSums][kSide];

  template <class Block>
  CAFFE_HOST_DEVICE void Add(Block& block) {
    block.Phase([&](int thread, auto&) {
      if (thread >= kSums * kSide) return;
      const int sum = thread / kSide, column = thread % kSide;
      T total = 0;
      CAFFE_DEVICE_UNROLL
      for (int row = 0; row < kSide; ++row) total += terms[sum][row * kSide + column];
      columns[sum][column] = total;
    });
  }

  CAFFE_HOST_DEVICE T Total(int sum = 0) const {
    T total = 0;
    CAFFE_DEVICE_UNROLL
    for (int column = 0; column < kSide; ++column) total += columns[sum][column];
    return total;
  }
};

// One block for each channel. It calls work.AddChunk(channel, the block of a chunk, sums) for the
// channel's chunks, and then work.Finish(channel, the BlockSums).
template <typename T, int kSums, class Work>
struct JoinChunks {
  static constexpr int kThreads = ChannelChunks::kThreads;
  using Shared = BlockSums<T, kSums>;
  struct Registers {};

  ChannelChunks cut;
  Work work;

  int64_t Blocks() const { return cut.channels.value; }

  template <class Block>
  CAFFE_HOST_DEVICE void Run(Block& block) const {
    const int channel = block.index;
    block.Phase([&](int thread, Registers&) {
      T sums[kSums] = {};
      for (int chunk = thread; chunk < cut.chunks; chunk += kThreads) {
        work.AddChunk(channel, cut.Block(chunk, channel), sums);
      }
      for (int i = 0; i < kSums; ++i) block.shared.terms[i][thread] = sums[i];
    });
    block.shared.Add(block);
    block.Phase([&](int thread, Registers&) {
      if (thread == 0) work.Finish(channel, block.shared);
    });
  }
};

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_COMMON_GPU_CHANNEL_CHUNKS_HPP_
