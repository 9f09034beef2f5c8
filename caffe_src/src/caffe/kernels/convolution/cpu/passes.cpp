// Runs the chosen algorithm, and mends what it cannot get right: see survey.hpp.

#include <algorithm>
#include <utility>

#include "caffe/kernels/convolution/cpu/survey.hpp"

namespace caffe::kernels {
namespace {

thread_local std::map<std::string, size_t> counts;

// Calls run(algorithm, shape, first image) for each stretch of images that are wild or not.
template <typename Run>
void ForEachStretch(const ConvolutionShape& shape, const Survey& survey, bool keeps_weights,
                    Run run) {
  for (int first = 0; first < shape.batch;) {
    ConvolutionShape part = shape;
    bool wild = false;
    if (!survey.wild.empty()) {
      const auto begin = survey.wild.begin() + first;
      wild = *begin;
      part.batch = std::find(begin, survey.wild.end(), !wild) - begin;
    }
    const ConvolutionAlgorithm& algorithm = ChooseConvolution(part, !wild, keeps_weights);
    counts[algorithm.name] += part.batch;
    run(algorithm, part, size_t(first));
    first += part.batch;
  }
}

// Sets the blank pixels of channel c to value(c).
template <typename Value>
void FillBlanks(const Survey& survey, int channels, float* images, Value value) {
  if (!std::count(survey.has_blanks.begin(), survey.has_blanks.end(), true)) return;
  const size_t batch = survey.has_blanks.size(), pixels = survey.blanks.size() / batch;
#pragma omp parallel for schedule(dynamic)
  for (size_t image = 0; image < batch; ++image) {
    if (!survey.has_blanks[image]) continue;
    const uint8_t *blanks = &survey.blanks[image * pixels], *end = blanks + pixels;
    for (const uint8_t* first = std::find(blanks, end, true); first != end;) {
      const uint8_t* last = std::find(first, end, false);
      float* run = images + image * channels * pixels + (first - blanks);
      for (int c = 0; c < channels; ++c) std::fill_n(run + c * pixels, last - first, value(c));
      first = std::find(last, end, true);
    }
  }
}

}  // namespace

void ConvolutionForward(const ConvolutionShape& shape, const ConvolutionForwardArgs& args) {
  const auto& spread = ChooseConvolution(shape, true, args.kept).spread;
  const Survey survey = spread ? SurveyForward(shape, *spread, args.input) : Survey();
  ForEachStretch(shape, survey, args.kept,
                 [&](const auto& algorithm, const auto& part, size_t first) {
                   ConvolutionForwardArgs moved = args;
                   moved.input += first * shape.input_size();
                   moved.output += first * shape.output_size();
                   algorithm.forward(part, moved);
                 });
  FillBlanks(survey, shape.out_channels, args.output, [&](int c) {
    const float bias = args.bias ? args.bias[c] : 0;
    return bias > 0 ? bias : args.slope * bias + 0;
  });
}

void ConvolutionBackward(const ConvolutionShape& shape, const ConvolutionBackwardArgs& args) {
  const auto& spread = ChooseConvolution(shape, true, false).spread;
  const float* input = args.weight_diff ? args.input : nullptr;
  const Survey survey = spread ? SurveyBackward(shape, *spread, input, args.output_diff) : Survey();
  ForEachStretch(shape, survey, false, [&](const auto& algorithm, const auto& part, size_t first) {
    ConvolutionBackwardArgs moved = args;
    if (input) moved.input += first * shape.input_size();
    if (args.input_diff) moved.input_diff += first * shape.input_size();
    moved.output_diff += first * shape.output_size();
    algorithm.backward(part, moved);
  });
  if (args.input_diff)
    FillBlanks(survey, shape.in_channels, args.input_diff, [](int) { return 0.0f; });
}

std::map<std::string, size_t> TakeConvolutionCounts() { return std::exchange(counts, {}); }

}  // namespace caffe::kernels
