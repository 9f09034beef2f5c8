// Runs kernels on request. A request is a line of words, then its arrays. The reply is a count and
// that many arrays. An array is a count, then that many floats.

#include <cstdint>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "caffe/kernels/common/runtime.hpp"
#include "caffe/kernels/convolution/convolution.hpp"
#include "caffe/kernels/dropout/dropout.hpp"
#include "caffe/kernels/elementwise/curves.hpp"
#include "caffe/kernels/gemm/gemm.hpp"
#include "caffe/kernels/normalization/channel_affine.hpp"
#include "caffe/kernels/normalization/lrn.hpp"
#include "caffe/kernels/normalization/softmax.hpp"
#include "caffe/kernels/per_node_drop/product.hpp"
#include "caffe/kernels/pooling/cpu/passes.hpp"

namespace caffe::kernels {
namespace {

using Array = std::vector<float>;
using Arrays = std::vector<Array>;

std::istringstream words;

template <typename T = int>
T Word() {
  T value;
  words >> value;
  return value;
}

Array Read() {
  uint64_t count;
  std::cin.read(reinterpret_cast<char*>(&count), sizeof count);
  Array array(count);
  std::cin.read(reinterpret_cast<char*>(array.data()), count * sizeof(float));
  return array;
}

void WriteCount(uint64_t count) { std::cout.write(reinterpret_cast<char*>(&count), sizeof count); }

Array Unwritten(size_t count) { return Array(count, std::numeric_limits<float>::quiet_NaN()); }

// Braces evaluate their words from left to right.
Arrays Pool() {
  const auto axis = [] { return PoolAxis{Word(), Word(), Word(), Word(), Word()}; };
  const PoolGeometry geometry = {Word(), axis(), axis()};
  const PoolOptions options = {PoolMethod(Word()), Word<bool>(), Word<uint32_t>(), Word<float>(),
                               Word<bool>()};
  const auto weights = options.weights<float>(geometry.MostCells());
  const PoolProblem<float> problem = {geometry, options.reduction(),
                                      weights.View(weights.values().data()), Word<uint64_t>()};
  const Array x = Read(), dy = Read();
  Array y = Unwritten(dy.size()), dx = Unwritten(x.size());
  std::vector<WordOf<float>> state(PoolStateWordsCpu(problem));
  PoolForwardCpu(problem, x.data(), y.data(), state.data());
  PoolBackwardCpu(problem, x.data(), state.data(), dy.data(), dx.data());
  return {y, dx};
}

Arrays Drop() {
  const DropMask mask = {Word<uint64_t>(), Word<double>()};
  Array x = Read();
  Dropout(mask, x.size(), x.data(), x.data());
  return {x};
}

Arrays Dense() {
  const PerNodeMask mask = {Word<uint64_t>(), Word<double>(),
                            Word<std::string>() == "DROP" ? Stir::kDrop : Stir::kGaussian};
  const DenseShape shape = {Word(), Word(), Word(), Word()};
  const int kept_groups = Word();
  std::vector<uint32_t> kept(kept_groups * KeptBits::GroupWords(shape));
  const Array x = Read(), weights = Read(), bias = Read(), dy = Read();
  const MaskedDense<float> dense = {
      mask, shape, {kept.data(), kept_groups}, x.data(), weights.data()};
  Array y = Unwritten(dy.size()), dx = Unwritten(x.size()), dweights(weights.size());
  MaskedDenseForward(dense, bias.data(), y.data());
  MaskedDenseBackward(dense, dy.data(), dx.data(), dweights.data());
  return {y, dx, dweights};
}

Arrays Convolve() {
  const auto algorithm = Word<std::string>();
  const auto axis = [] { return ConvolutionAxis{Word(), Word(), Word(), Word(), 1}; };
  const ConvolutionShape shape = {Word(), Word(), Word(), Word(), axis(), axis()};
  const Array x = Read(), weights = Read(), bias = Read(), dy = Read();
  Array y = Unwritten(dy.size()), dx = Unwritten(x.size());
  Array dweights(weights.size()), dbias(bias.size());
  PreferConvolution(algorithm);
  ConvolutionForward(shape, {x.data(), weights.data(), bias.data(), y.data()});
  ConvolutionBackward(
      shape, {x.data(), weights.data(), dy.data(), dx.data(), dweights.data(), dbias.data()});
  if (!TakeConvolutionCounts()[algorithm]) throw std::runtime_error(algorithm + " did not run");
  return {y, dx, dweights, dbias};
}

Arrays Product() {
  const int m = Word(), n = Word(), k = Word();
  const Array a = Read(), b = Read();
  Array c = Unwritten(m * n);
  MultiplyByTransposed(m, n, k, a.data(), b.data(), c.data());
  return {c};
}

Arrays BatchNormAndRelu() {
  const int batch = Word(), channels = Word();
  const Array x = Read(), gamma = Read(), beta = Read(), dy = Read();
  Array mean(channels), variance(channels), inverse(channels), dgamma(channels), dbeta(channels);
  const ChannelAffine affine = {batch,
                                channels,
                                x.size() / batch / channels,
                                ChannelAffine::Measure::kVariance,
                                1e-5f,
                                mean.data(),
                                variance.data(),
                                inverse.data(),
                                gamma.data(),
                                beta.data(),
                                0};
  Array y = Unwritten(x.size()), dx = y;
  ChannelAffineForward(affine, x.data(), y.data(), nullptr);
  ChannelAffineBackward(affine, x.data(), dy.data(),
                        {dx.data(), nullptr, false, dgamma.data(), dbeta.data()});
  return {y, dx, dgamma, dbeta};
}

Arrays LocalResponse() {
  const Lrn lrn = {Word(), Word(),        Word(),        Word(),       false,
                   Word(), Word<float>(), Word<float>(), Word<float>()};
  const Array x = Read(), dy = Read();
  Array y = Unwritten(x.size()), dx = y;
  LrnForward(lrn, x.data(), y.data());
  LrnBackward(lrn, x.data(), dy.data(), dx.data());
  return {y, dx};
}

Arrays Softmax() {
  const int outer = Word(), channels = Word(), inner = Word();
  Array x = Read();
  SoftmaxForward(outer, channels, inner, x.data(), x.data());
  return {x};
}

Arrays Activation() {
  const Curve curve = {Curve::Kind(Word()), 1};
  const Array x = Read(), dy = Read();
  Array y = Unwritten(x.size()), dx = y;
  CurveForward(curve, x.size(), x.data(), y.data());
  CurveBackward(curve, x.size(), x.data(), y.data(), dy.data(), dx.data());
  return {y, dx};
}

void Serve() {
  const std::map<std::string, std::function<Arrays()>> operations = {
      {"pool", Pool},         {"dropout", Drop},    {"dense", Dense},
      {"convolve", Convolve}, {"product", Product}, {"batch_norm", BatchNormAndRelu},
      {"lrn", LocalResponse}, {"softmax", Softmax}, {"curve", Activation}};
  for (std::string line; std::getline(std::cin, line);) {
    words = std::istringstream(line);
    words.exceptions(std::ios::failbit);
    const Arrays results = operations.at(Word<std::string>())();
    WriteCount(results.size());
    for (const Array& array : results) {
      WriteCount(array.size());
      std::cout.write(reinterpret_cast<const char*>(array.data()), array.size() * sizeof(float));
    }
    std::cout.flush();
  }
}

}  // namespace
}  // namespace caffe::kernels

// With the name of a SIMD target it serves requests. Without one it lists the targets.
int main(int count, char** arguments) {
  if (count == 1) {
    for (const std::string& target : caffe::kernels::SimdTargets()) std::cout << target << "\n";
    return 0;
  }
  caffe::kernels::SetSimdTarget(arguments[1]);
  caffe::kernels::Serve();
}
