#include "caffe/base/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "caffe/base/error.hpp"

namespace caffe {
namespace {

namespace fs = std::filesystem;

// Returns false with errno set. Pipes and devices cannot be synced, and say EINVAL.
bool WriteAndSync(const fs::path& path, const std::string& bytes) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "wbe"), std::fclose);
  return file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
         std::fflush(file.get()) == 0 && (fsync(fileno(file.get())) == 0 || errno == EINVAL);
}

// Makes a rename durable, where the file system can.
void SyncFolder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

bool Replace(const fs::path& target, const std::string& bytes) {
  const auto thread = syscall(SYS_gettid);  // glibc has gettid() only from 2.30 on.
  const fs::path partial = target.string() + ".partial-" + std::to_string(thread);
  struct stat old;
  if (WriteAndSync(partial, bytes)) {
    if (stat(target.c_str(), &old) == 0) chmod(partial.c_str(), old.st_mode);
    if (std::rename(partial.c_str(), target.c_str()) == 0) {
      SyncFolder(target.parent_path());
      return true;
    }
  }
  const int cause = errno;
  unlink(partial.c_str());
  errno = cause;
  return false;
}

}  // namespace

void WriteFileAtomically(const std::string& path, const std::string& bytes) {
  // A link, a pipe or a device such as /dev/null must be written through, not replaced.
  const bool special = fs::exists(path) && !fs::is_regular_file(path);
  const bool written = special ? WriteAndSync(path, bytes)
                               : Replace(fs::weakly_canonical(fs::absolute(path)), bytes);
  const int cause = errno;
  if (!written) LOG(FATAL) << "cannot write " << path << ": " << std::strerror(cause);
}

}  // namespace caffe
