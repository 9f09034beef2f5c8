#ifndef CAFFE_BASE_COMMAND_LINE_HPP_
#define CAFFE_BASE_COMMAND_LINE_HPP_

#include <string>
#include <vector>

namespace caffe {

// Starts a tool's log, sets its gflags, and returns the other arguments. With too few or too many
// of them it prints the usage and throws.
std::vector<std::string> ParseCommandLine(int argc, char** argv, size_t fewest, size_t most,
                                          const std::string& usage);

}  // namespace caffe

#endif  // CAFFE_BASE_COMMAND_LINE_HPP_
