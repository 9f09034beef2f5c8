#include "caffe/data/augmentation.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace caffe {
namespace {

// Where `index` falls when a line of `size` is mirrored about its end pixels, again and again.
int Reflected(int index, int size) {
  if (size == 1) return 0;
  const int period = 2 * (size - 1), place = std::abs(index) % period;
  return place < size ? place : period - place;
}

template <typename Dtype>
void Shift(int down, int right, int height, int width, Dtype* plane) {
  thread_local std::vector<Dtype> original;
  original.assign(plane, plane + height * width);
  const int first = std::clamp(right, 0, width), end = std::clamp(width + right, 0, width);
  for (int y = 0; y < height; ++y) {
    const Dtype* from = original.data() + Reflected(y - down, height) * width;
    Dtype* to = plane + y * width;
    for (int x = 0; x < first; ++x) to[x] = from[Reflected(x - right, width)];
    if (first < end) std::copy_n(from + (first - right), end - first, to + first);
    for (int x = end; x < width; ++x) to[x] = from[Reflected(x - right, width)];
  }
}

template <typename Dtype>
void Blank(int top, int left, int side, int height, int width, Dtype* plane) {
  for (int y = std::max(top, 0); y < std::min(top + side, height); ++y) {
    Dtype* row = plane + y * width;
    std::fill(row + std::max(left, 0), row + std::min(left + side, width), Dtype(0));
  }
}

}  // namespace

template <typename Dtype>
void Augment(const TransformationParameter& param, Phase phase, const std::function<int(int)>& draw,
             int count, Blob<Dtype>* images) {
  if (!Augments(param, phase)) return;
  const int channels = images->channels(), height = images->height(), width = images->width();
  const int reach = param.translate(), side = param.cutout();
  for (int n = 0; n < count; ++n) {
    const int down = reach ? draw(2 * reach + 1) - reach : 0;
    const int right = reach ? draw(2 * reach + 1) - reach : 0;
    const int top = side ? draw(height) - side / 2 : 0;
    const int left = side ? draw(width) - side / 2 : 0;
    for (int c = 0; c < channels; ++c) {
      Dtype* plane = images->mutable_cpu_data() + images->offset(n, c);
      if (down || right) Shift(down, right, height, width, plane);
      Blank(top, left, side, height, width, plane);
    }
  }
}

template void Augment(const TransformationParameter&, Phase, const std::function<int(int)>&, int,
                      Blob<float>*);
template void Augment(const TransformationParameter&, Phase, const std::function<int(int)>&, int,
                      Blob<double>*);

}  // namespace caffe
