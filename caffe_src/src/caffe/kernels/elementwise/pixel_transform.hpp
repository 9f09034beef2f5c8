#ifndef CAFFE_KERNELS_ELEMENTWISE_PIXEL_TRANSFORM_HPP_
#define CAFFE_KERNELS_ELEMENTWISE_PIXEL_TRANSFORM_HPP_

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace caffe::kernels {

// The part of a planar 8-bit image that is kept.
struct PixelCrop {
  int channels, image_height, image_width;
  int top, left, height, width;
  bool mirror;
};

// out = (pixel - mean) * scale, in loops plain enough for the compiler to vectorise. The mean is
// an image, a value for each channel, or absent.
template <typename T>
void TransformPixels(const PixelCrop& crop, const uint8_t* __restrict pixels,
                     const T* __restrict mean_image, const T* channel_means, T scale,
                     T* __restrict out) {
  const bool whole_rows = crop.width == crop.image_width && !crop.mirror;
  const int runs = whole_rows ? 1 : crop.height;
  const size_t length = size_t(crop.width) * (whole_rows ? crop.height : 1);
  for (size_t c = 0; c < size_t(crop.channels); ++c) {
    const T mean = channel_means ? channel_means[c] : 0;
    for (int run = 0; run < runs; ++run, out += length) {
      const size_t at = (c * crop.image_height + crop.top + run) * crop.image_width + crop.left;
      if (mean_image) {
        for (size_t i = 0; i < length; ++i) out[i] = (pixels[at + i] - mean_image[at + i]) * scale;
      } else {
        for (size_t i = 0; i < length; ++i) out[i] = (pixels[at + i] - mean) * scale;
      }
      if (crop.mirror) std::reverse(out, out + length);
    }
  }
}

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_ELEMENTWISE_PIXEL_TRANSFORM_HPP_
