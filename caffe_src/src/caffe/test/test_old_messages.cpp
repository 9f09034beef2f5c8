#include <gtest/gtest.h>

#include "caffe/base/text_proto.hpp"
#include "caffe/net.hpp"

namespace caffe {
namespace {

NetParameter V1Net(const string& blobs) {
  NetParameter net;
  ParseTextProto(R"(input: "x" input_shape { dim: [1, 2] }
                    layers { name: "sum" type: INNER_PRODUCT bottom: "x" top: "sum"
                             inner_product_param { num_output: 1 bias_term: false })" +
                     blobs + "}",
                 "<test>", &net);
  return net;
}

// Files are upgraded as they are read. Only C++ can hand a net an old message.
TEST(OldMessagesTest, NetsAndWeightsAreUpgraded) {
  Caffe::set_mode(Caffe::CPU);
  Net<float> net(V1Net(""));
  net.CopyTrainedLayersFrom(V1Net("blobs { shape { dim: [1, 2] } data: [3, 4] }"));
  std::fill_n(net.input_blobs()[0]->mutable_cpu_data(), 2, 1.0f);
  EXPECT_EQ(7, net.Forward()[0]->cpu_data()[0]);
}

}  // namespace
}  // namespace caffe
