#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "caffe/kernels/common/runtime.hpp"
#include "caffe/layers/pooling_layer.hpp"
#include "caffe/test/test_caffe_main.hpp"
#include "caffe/test/test_gradient_check_util.hpp"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"

namespace caffe {
namespace {

const char* const kMethods[] = {
    "pool: MAX",
    "pool: AVE",
    "pool: RANKAVE select_num: 3",
    "pool: RANKWEIGHTING p_a: 0.3",
    "pool: RANKWEIGHTING p_a: 0.1 normalize_weights: true",
    "pool: RANKSTOCHASTIC",
    "pool: STOCHASTIC",
    "pool: VALUEWEIGHTING",
    "pool: EXPSTOCHASTIC",
};

LayerParameter Pooling(const std::string& fields, Phase phase) {
  LayerParameter param;
  param.set_phase(phase);
  CHECK(google::protobuf::TextFormat::ParseFromString(fields, param.mutable_pooling_param()));
  return param;
}

// Shuffled values 0.02 apart and clear of 0, so that a small step changes no rank and no sign.
template <typename Dtype>
void FillDistinct(Blob<Dtype>* blob) {
  Dtype* const values = blob->mutable_cpu_data();
  for (int i = 0; i < blob->count(); ++i) values[i] = (i - blob->count() / 4) * 0.02f + 0.01f;
  std::shuffle(values, values + blob->count(), std::mt19937(5));
}

// The output followed by the bottom's gradient.
template <typename Dtype>
std::vector<double> BothPasses(const LayerParameter& param, const std::vector<int>& shape) {
  Blob<Dtype> bottom(shape), top;
  for (int i = 0; i < bottom.count(); ++i)
    bottom.mutable_cpu_data()[i] = (i * 7919 % 61 - 20) / 16.;
  PoolingLayer<Dtype> layer(param);
  layer.SetUp({&bottom}, {&top});
  Caffe::set_random_seed(3);
  layer.Forward({&bottom}, {&top});
  for (int i = 0; i < top.count(); ++i) top.mutable_cpu_diff()[i] = i % 5 - 1;
  layer.Backward({&top}, {true}, {&bottom});
  std::vector<double> results(top.cpu_data(), top.cpu_data() + top.count());
  results.insert(results.end(), bottom.cpu_diff(), bottom.cpu_diff() + bottom.count());
  return results;
}

}  // namespace

template <typename TypeParam>
class RankPoolingLayerTest : public MultiDeviceTest<TypeParam> {
 protected:
  using Dtype = typename TypeParam::Dtype;

  void CheckGradients(const std::string& geometry, const std::vector<int>& shape) {
    const bool single = sizeof(Dtype) == 4;
    for (const std::string method : kMethods) {
      for (const Phase phase : {TRAIN, TEST}) {
        SCOPED_TRACE(method + " " + Phase_Name(phase));
        Blob<Dtype> bottom(shape), top;
        FillDistinct(&bottom);
        PoolingLayer<Dtype> layer(Pooling(method + " " + geometry, phase));
        GradientChecker<Dtype> checker(single ? 1e-3 : 1e-6, single ? 5e-3 : 1e-7);
        checker.CheckGradientExhaustive(&layer, {&bottom}, {&top});
      }
    }
  }
};

TYPED_TEST_CASE(RankPoolingLayerTest, TestDtypesAndDevices);

TYPED_TEST(RankPoolingLayerTest, GradientOverlappingPadded) {
  this->CheckGradients("kernel_size: 3 stride: 2 pad: 1", {1, 2, 6, 5});
}

TYPED_TEST(RankPoolingLayerTest, GradientRectangular) {
  this->CheckGradients("kernel_h: 4 kernel_w: 3 stride_h: 1 stride_w: 2", {2, 1, 5, 6});
}

TYPED_TEST(RankPoolingLayerTest, GradientWithEmptyWindows) {
  this->CheckGradients("kernel_size: 2 stride: 3", {1, 2, 6, 5});
}

TYPED_TEST(RankPoolingLayerTest, GradientGlobal) {
  this->CheckGradients("global_pooling: true", {1, 1, 19, 14});
}

// Float is checked against NumPy in the Python tests, which cannot reach double.
TYPED_TEST(RankPoolingLayerTest, PrecisionsAgreeOnEverySimdTarget) {
  const std::string before = kernels::SimdTarget();
  for (const std::string method : kMethods) {
    for (const char* geometry : {" kernel_size: 2 stride: 2", " kernel_size: 3 stride: 2 pad: 1",
                                 " kernel_size: 5 stride: 3", " kernel_size: 20 stride: 9"}) {
      for (const Phase phase : {TRAIN, TEST}) {
        const LayerParameter param = Pooling(method + geometry, phase);
        const std::vector<int> shape = {1, 11, 41, 23};
        const std::vector<double> expected = BothPasses<float>(param, shape);
        for (const std::string& target : kernels::SimdTargets()) {
          kernels::SetSimdTarget(target);
          const auto actual = BothPasses<typename TypeParam::Dtype>(param, shape);
          const auto close = [](double a, double b) { return std::abs(a - b) < 1e-5; };
          EXPECT_TRUE(std::equal(actual.begin(), actual.end(), expected.begin(), close))
              << method << geometry << " " << Phase_Name(phase) << " " << target;
        }
        kernels::SetSimdTarget(before);
      }
    }
  }
}

TYPED_TEST(RankPoolingLayerTest, SoftmaxIsAccurateToThePrecision) {
  using Dtype = typename TypeParam::Dtype;
  Blob<Dtype> bottom(1, 1, 400, 2), top;
  for (int i = 0; i < 400; ++i) {
    bottom.mutable_cpu_data()[2 * i] = 0;
    bottom.mutable_cpu_data()[2 * i + 1] = -0.19 * i;
  }
  PoolingLayer<Dtype> layer(Pooling("pool: EXPSTOCHASTIC kernel_h: 1 kernel_w: 2", TEST));
  layer.SetUp({&bottom}, {&top});
  layer.Forward({&bottom}, {&top});
  for (int i = 0; i < 400; ++i) {
    const double x = bottom.cpu_data()[2 * i + 1], expected = x / (1 + std::exp(-x));
    EXPECT_NEAR(top.cpu_data()[i], expected, -expected * 5 * std::numeric_limits<Dtype>::epsilon());
  }
}

}  // namespace caffe
