#include "caffe/base/command_line.hpp"

#include <gflags/gflags.h>

#include <filesystem>

#include "caffe/base/error.hpp"

namespace caffe {

std::vector<std::string> ParseCommandLine(int argc, char** argv, size_t fewest, size_t most,
                                          const std::string& usage) {
  FLAGS_alsologtostderr = true;
  gflags::SetUsageMessage(usage);
  gflags::ParseCommandLineFlags(&argc, &argv, /*remove_flags=*/true);
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() < fewest || arguments.size() > most) {
    gflags::ShowUsageWithFlagsRestrict(argv[0], std::filesystem::path(argv[0]).stem().c_str());
    throw Error(arguments.size() < fewest ? "too few arguments"
                                          : "unexpected argument '" + arguments[most] + "'");
  }
  google::InitGoogleLogging(argv[0]);
  return arguments;
}

}  // namespace caffe
