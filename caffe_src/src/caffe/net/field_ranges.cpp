#include "caffe/net/field_ranges.hpp"

#include <climits>
#include <cmath>
#include <iomanip>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "caffe/blob.hpp"

namespace caffe {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Keeps a window's arithmetic within an int.
constexpr double kMostCells = 1 << 15;

struct Range {
  double low = -kInfinity;
  double high = kInfinity;
};

Range RangeOf(const FieldDescriptor& field) {
  static const std::map<std::string, Range> kRanges = {
      {"AccuracyParameter.top_k", {1, INT_MAX}},
      {"BatchNormParameter.eps", {0, kInfinity}},
      {"BiasParameter.num_axes", {-1, kMaxBlobAxes}},
      {"ConvolutionParameter.dilation", {1, kMostCells}},
      {"ConvolutionParameter.group", {1, INT_MAX}},
      {"ConvolutionParameter.kernel_h", {1, kMostCells}},
      {"ConvolutionParameter.kernel_size", {1, kMostCells}},
      {"ConvolutionParameter.kernel_w", {1, kMostCells}},
      {"ConvolutionParameter.num_output", {1, INT_MAX}},
      {"ConvolutionParameter.pad", {0, kMostCells}},
      {"ConvolutionParameter.pad_h", {0, kMostCells}},
      {"ConvolutionParameter.pad_w", {0, kMostCells}},
      {"ConvolutionParameter.stride", {1, kMostCells}},
      {"ConvolutionParameter.stride_h", {1, kMostCells}},
      {"ConvolutionParameter.stride_w", {1, kMostCells}},
      {"DataParameter.batch_size", {1, INT_MAX}},
      {"DataParameter.prefetch", {1, 4096}},
      {"HDF5DataParameter.batch_size", {1, INT_MAX}},
      {"InnerProductParameter.num_output", {1, INT_MAX}},
      {"LRNParameter.local_size", {1, kMostCells}},
      {"ScaleParameter.num_axes", {-1, kMaxBlobAxes}},
      {"SolverParameter.display", {0, INT_MAX}},
      {"SolverParameter.iter_size", {1, INT_MAX}},
      {"SolverParameter.max_iter", {0, INT_MAX}},
      {"SolverParameter.snapshot", {0, INT_MAX}},
      {"SolverParameter.test_iter", {0, INT_MAX}},
      {"SPPParameter.pyramid_height", {1, 15}},
      {"TransformationParameter.cutout", {0, kMostCells}},
      {"TransformationParameter.translate", {0, kMostCells}},
      {"WindowDataParameter.batch_size", {1, INT_MAX}},
      {"WindowDataParameter.fg_fraction", {0, 1}},
  };
  const std::string message(field.containing_type()->name());
  const auto found = kRanges.find(message + "." + std::string(field.name()));
  if (found != kRanges.end()) return found->second;
  // Caffe reads these into an int.
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_UINT32) return {0, INT_MAX};
  return {};
}

// Element `index` of a repeated field, or a singular field's value; nothing if it is no number.
std::optional<double> Number(const Message& message, const FieldDescriptor* field, int index) {
  const auto& fields = *message.GetReflection();
  const bool repeated = field->is_repeated();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return repeated ? fields.GetRepeatedInt32(message, field, index)
                      : fields.GetInt32(message, field);
    case FieldDescriptor::CPPTYPE_UINT32:
      return repeated ? fields.GetRepeatedUInt32(message, field, index)
                      : fields.GetUInt32(message, field);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return repeated ? fields.GetRepeatedFloat(message, field, index)
                      : fields.GetFloat(message, field);
    default:
      return std::nullopt;
  }
}

void CheckFields(const Message& message, const std::string& prefix) {
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const auto* type = field->message_type();
    // Weights are no parameters, and a net's layers are checked as it is built.
    if (type == BlobProto::descriptor() || type == NetParameter::descriptor()) continue;
    const std::string name = prefix + std::string(field->name());
    const bool repeated = field->is_repeated();
    for (int i = 0; i < (repeated ? reflection.FieldSize(message, field) : 1); ++i) {
      if (type) {
        CheckFields(repeated ? reflection.GetRepeatedMessage(message, field, i)
                             : reflection.GetMessage(message, field),
                    name + ".");
      } else if (const std::optional<double> value = Number(message, field, i)) {
        const Range range = RangeOf(*field);
        if (*value >= range.low && *value <= range.high) continue;
        LOG(FATAL) << std::setprecision(10) << name << " must be in [" << range.low << ", "
                   << range.high << "], not " << *value;
      }
    }
  }
}

// The fields whose default of 0 would give an empty blob, or be divided by.
const char* MissingField(const LayerParameter& layer) {
  const std::string& type = layer.type();
  if (type == "Data" && !layer.data_param().has_batch_size()) return "data_param.batch_size";
  if (type == "HDF5Data" && !layer.hdf5_data_param().has_batch_size()) {
    return "hdf5_data_param.batch_size";
  }
  if (type == "InnerProduct" && !layer.inner_product_param().has_num_output()) {
    return "inner_product_param.num_output";
  }
  const ConvolutionParameter& convolution = layer.convolution_param();
  if (convolution.has_stride_h() != convolution.has_stride_w()) {
    return convolution.has_stride_h() ? "convolution_param.stride_w" : "convolution_param.stride_h";
  }
  return nullptr;
}

}  // namespace

void CheckFieldRanges(const LayerParameter& layer) {
  if (const char* missing = MissingField(layer)) LOG(FATAL) << missing << " must be given";
  // These layers state their own, narrower ranges.
  if (layer.type() == "Dropout" || layer.type() == "PerNodeDrop" || layer.type() == "Pooling") {
    return;
  }
  CheckFields(layer, "");
}

void CheckFieldRanges(const SolverParameter& solver) { CheckFields(solver, "the solver's "); }

}  // namespace caffe
