#ifndef CAFFE_BASE_TEXT_PROTO_HPP_
#define CAFFE_BASE_TEXT_PROTO_HPP_

#include <google/protobuf/message.h>

#include <string>

namespace caffe {

// Throws an Error that starts with "ORIGIN:LINE:COLUMN" if the text is not a `message`.
void ParseTextProto(const std::string& text, const std::string& origin,
                    google::protobuf::Message* message);

void ReadTextProto(const std::string& path, google::protobuf::Message* message);

}  // namespace caffe

#endif  // CAFFE_BASE_TEXT_PROTO_HPP_
