#include "caffe/kernels/common/runtime.hpp"
#include "caffe/kernels/dropout/dropout.hpp"
#include "caffe/test/test_caffe_main.hpp"
#include "gtest/gtest.h"

namespace caffe::kernels {

template <typename Dtype>
class FusedDropoutTest : public ::testing::Test {
 protected:
  ~FusedDropoutTest() override { SetSimdTarget(target_); }
  const std::string target_ = SimdTarget();
};

TYPED_TEST_CASE(FusedDropoutTest, TestDtypes);

TYPED_TEST(FusedDropoutTest, TestEveryTargetDrawsWhatOneGpuThreadDraws) {
  const DropMask mask(0x0123456789ABCDEF, 0.3);
  for (const std::string& target : SimdTargets()) {
    SetSimdTarget(target);
    std::vector<TypeParam> values(20 * kDropoutBlock + 77, 2);
    Dropout(mask, values.size(), values.data(), values.data());
    for (uint32_t i = 0; i < values.size(); ++i) {
      const uint32_t keep = KeepBits(mask, {i % kDropoutColumns, 0, i / kDropoutBlock});
      const bool is_kept = keep >> (i % kDropoutBlock / kDropoutColumns) & 1;
      ASSERT_EQ(is_kept ? static_cast<TypeParam>(2 * mask.scale) : 0, values[i])
          << target << " " << i;
    }
  }
}

}  // namespace caffe::kernels
