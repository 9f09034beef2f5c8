#include <google/protobuf/text_format.h>

#include <string>

#include "caffe/filler.hpp"
#include "caffe/kernels/common/runtime.hpp"
#include "caffe/layers/per_node_drop_layer.hpp"
#include "caffe/test/test_caffe_main.hpp"
#include "caffe/test/test_gradient_check_util.hpp"
#include "gtest/gtest.h"

namespace caffe {

template <typename TypeParam>
class PerNodeDropLayerTest : public MultiDeviceTest<TypeParam> {
  using Dtype = typename TypeParam::Dtype;

 protected:
  ~PerNodeDropLayerTest() override { kernels::SetSimdTarget(target_); }

  LayerParameter Prepare(const vector<int>& shape, const string& fields) {
    Caffe::set_random_seed(1701);
    x_.Reshape(shape);
    GaussianFiller<Dtype>(FillerParameter()).Fill(&x_);
    LayerParameter param;
    param.set_phase(TRAIN);
    const string text = "drop_rate: 0.4 bias_filler { type: 'gaussian' } " + fields;
    CHECK(google::protobuf::TextFormat::ParseFromString(text, param.mutable_per_node_drop_param()));
    return param;
  }

  void CheckGradients(const vector<int>& shape, const string& fields) {
    PerNodeDropLayer<Dtype> layer(Prepare(shape, fields));
    GradientChecker<Dtype>(1e-2, 2e-3).CheckGradientExhaustive(&layer, {&x_}, {&y_});
  }

  // Both passes against plain loops over the returned mask, for x of shape (batch, steps, inputs).
  void CheckAgainstMask(const vector<int>& shape, const string& fields, bool want_dx,
                        bool want_dweights) {
    PerNodeDropLayer<Dtype> layer(Prepare(shape, "axis: 2 " + fields));
    layer.SetUp({&x_}, {&y_, &mask_});
    layer.set_param_propagate_down(0, want_dweights);
    layer.Forward({&x_}, {&y_, &mask_});
    caffe_rng_gaussian<Dtype>(y_.count(), 0, 1, y_.mutable_cpu_diff());
    caffe_set<Dtype>(x_.count(), 0, x_.mutable_cpu_diff());
    layer.Backward({&y_, &mask_}, {want_dx}, {&x_});

    const Blob<Dtype>& weights = *layer.blobs()[0];
    const int steps = shape[1], inputs = shape[2], units = weights.shape(0);
    vector<double> y(y_.count()), dx(x_.count()), dweights(weights.count());
    for (int out = 0; out < y_.count(); ++out) {
      const int row = out / units, unit = out % units;
      y[out] = layer.blobs()[1]->cpu_data()[unit];
      for (int i = 0; i < inputs; ++i) {
        const int in = row * inputs + i, weight = unit * inputs + i;
        const double factor = mask_.cpu_data()[row / steps * weights.count() + weight];
        y[out] += factor * weights.cpu_data()[weight] * x_.cpu_data()[in];
        dx[in] += want_dx * factor * weights.cpu_data()[weight] * y_.cpu_diff()[out];
        dweights[weight] += want_dweights * factor * x_.cpu_data()[in] * y_.cpu_diff()[out];
      }
    }
    ExpectNear(y, y_.cpu_data());
    ExpectNear(dx, x_.cpu_diff());
    ExpectNear(dweights, weights.cpu_diff());
  }

  static void ExpectNear(const vector<double>& expected, const Dtype* actual) {
    const double tolerance = sizeof(Dtype) == sizeof(double) ? 1e-12 : 1e-4;
    for (size_t i = 0; i < expected.size(); ++i) ASSERT_NEAR(expected[i], actual[i], tolerance);
  }

  const string target_ = kernels::SimdTarget();
  Blob<Dtype> x_, y_, mask_;
};

TYPED_TEST_CASE(PerNodeDropLayerTest, TestDtypesAndDevices);

TYPED_TEST(PerNodeDropLayerTest, TestGradientDrop) {
  this->CheckGradients({3, 2, 5}, "num_output: 4");
}

TYPED_TEST(PerNodeDropLayerTest, TestGradientGaussian) {
  this->CheckGradients({3, 7}, "num_output: 9 stir_type: GAUSSIAN bias_term: false");
}

TYPED_TEST(PerNodeDropLayerTest, TestGradientTimeAxis) {
  this->CheckGradients({2, 3, 5}, "num_output: 4 axis: 2");
}

TYPED_TEST(PerNodeDropLayerTest, TestGradientFixedMask) {
  this->CheckGradients({3, 5}, "num_output: 4 fixed_mask: true");
  this->CheckGradients({17, 3}, "num_output: 2 fixed_mask: true stir_type: GAUSSIAN");
}

TYPED_TEST(PerNodeDropLayerTest, TestGradientLocalReparameterization) {
  this->CheckGradients({3, 7}, "num_output: 4 stir_type: GAUSSIAN local_reparameterization: true");
}

TYPED_TEST(PerNodeDropLayerTest, TestEveryTargetAndEachGradientAlone) {
  for (const string& target : kernels::SimdTargets()) {
    kernels::SetSimdTarget(target);
    for (const string kind : {"", "stir_type: GAUSSIAN", "fixed_mask: true"}) {
      SCOPED_TRACE(target + " " + kind);
      this->CheckAgainstMask({6, 1, 541}, "num_output: 37 " + kind, true, true);
      this->CheckAgainstMask({7, 3, 19}, "num_output: 270 " + kind, true, false);
      this->CheckAgainstMask({133, 1, 27}, "num_output: 11 " + kind, false, true);
    }
  }
}

}  // namespace caffe
