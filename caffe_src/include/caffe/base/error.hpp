#ifndef CAFFE_BASE_ERROR_HPP_
#define CAFFE_BASE_ERROR_HPP_

#include <glog/logging.h>

#include <sstream>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace caffe {

// What a failed CHECK or LOG(FATAL) throws. The message starts with the open ErrorScopes.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& cause);
};

// Training reached a loss or weights that are not finite.
class DivergedError : public Error {
 public:
  using Error::Error;
};

// While it lives, this thread's errors start with "KIND 'NAME': ".
class ErrorScope {
 public:
  ErrorScope(const char* kind, const std::string& name);
  ErrorScope(const char* kind, std::string&& name) = delete;  // Only a reference is kept.
  ErrorScope(const ErrorScope&) = delete;
  ~ErrorScope();

  static std::string Describe();

 private:
  const char* kind_;
  const std::string& name_;
  const ErrorScope* outer_;
};

// Collects a message and throws it at the end of the statement. Throwing from glog's own failure
// hook would terminate, since that runs inside a noexcept destructor.
class ErrorMessage {
 public:
  ErrorMessage(const char* file, int line, const char* condition);

  // From glog's comparisons, whose result type differs between its versions.
  template <typename Comparison>
  ErrorMessage(const char* file, int line, const Comparison& failed)
      : ErrorMessage(file, line, failed.str_->c_str()) {
    if constexpr (std::is_pointer_v<decltype(failed.str_)>) delete failed.str_;
  }

  [[noreturn]] ~ErrorMessage() noexcept(false);

  std::ostream& stream() { return explanation_; }

 private:
  std::string check_;
  std::ostringstream explanation_;
};

template <typename Pointer>
Pointer CheckNotNull(const char* file, int line, const char* condition, Pointer pointer) {
  if (pointer == nullptr) ErrorMessage(file, line, condition).stream();
  return pointer;
}

}  // namespace caffe

#undef COMPACT_GOOGLE_LOG_FATAL
#define COMPACT_GOOGLE_LOG_FATAL ::caffe::ErrorMessage(__FILE__, __LINE__, "")

#undef CHECK
#define CHECK(condition) \
  while (!(condition)) ::caffe::ErrorMessage(__FILE__, __LINE__, #condition).stream()

#undef CHECK_OP
#define CHECK_OP(name, op, left, right) CHECK_OP_LOG(name, op, left, right, ::caffe::ErrorMessage)

#undef CHECK_NOTNULL
#define CHECK_NOTNULL(pointer) \
  ::caffe::CheckNotNull(__FILE__, __LINE__, #pointer " != NULL", (pointer))

#endif  // CAFFE_BASE_ERROR_HPP_
