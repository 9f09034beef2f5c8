// Finds where an algorithm that spreads its rounding errors would be visibly wrong.
#ifndef CAFFE_KERNELS_CONVOLUTION_CPU_SURVEY_HPP_
#define CAFFE_KERNELS_CONVOLUTION_CPU_SURVEY_HPP_

#include <cstdint>
#include <vector>

#include "caffe/kernels/convolution/cpu/algorithms.hpp"

namespace caffe::kernels {

struct Survey {
  // For each image: whether it needs a direct sum, and whether it has blank windows.
  std::vector<uint8_t> wild, has_blanks;
  // For each pixel of the result: whether its inputs are all zero, although some nearby are not.
  std::vector<uint8_t> blanks;
};

// For convolutions of one group, with stride and dilation 1.
Survey SurveyForward(const ConvolutionShape& shape, Spread spread, const float* input);

// The blanks are those of the input's gradient. `input` is null if the weights need no gradient.
Survey SurveyBackward(const ConvolutionShape& shape, Spread spread, const float* input,
                      const float* output_diff);

}  // namespace caffe::kernels

#endif  // CAFFE_KERNELS_CONVOLUTION_CPU_SURVEY_HPP_
