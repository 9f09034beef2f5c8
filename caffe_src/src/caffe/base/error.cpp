#include "caffe/base/error.hpp"

#include <cstring>

namespace caffe {
namespace {

thread_local const ErrorScope* innermost_scope = nullptr;

}  // namespace

Error::Error(const std::string& cause) : std::runtime_error(ErrorScope::Describe() + cause) {}

ErrorScope::ErrorScope(const char* kind, const std::string& name)
    : kind_(kind), name_(name), outer_(innermost_scope) {
  innermost_scope = this;
}

ErrorScope::~ErrorScope() { innermost_scope = outer_; }

std::string ErrorScope::Describe() {
  std::string path;
  for (const ErrorScope* scope = innermost_scope; scope; scope = scope->outer_) {
    path.insert(0, scope->kind_ + (" '" + scope->name_ + "': "));
  }
  return path;
}

ErrorMessage::ErrorMessage(const char* file, int line, const char* condition) {
  if (!*condition) return;
  const char* slash = std::strrchr(file, '/');
  check_ = std::string("failed check: ") + condition + " at " + (slash ? slash + 1 : file) + ":" +
           std::to_string(line);
}

ErrorMessage::~ErrorMessage() noexcept(false) {
  const std::string explanation = explanation_.str();
  if (explanation.empty() || check_.empty()) throw Error(explanation + check_);
  throw Error(explanation + " [" + check_ + "]");
}

}  // namespace caffe
