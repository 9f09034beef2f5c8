#ifndef CAFFE_BASE_ATOMIC_FILE_HPP_
#define CAFFE_BASE_ATOMIC_FILE_HPP_

#include <string>

namespace caffe {

// After a crash or an error, `path` holds its old bytes or all of the new ones. After a return,
// the new ones are on the disk.
void WriteFileAtomically(const std::string& path, const std::string& bytes);

}  // namespace caffe

#endif  // CAFFE_BASE_ATOMIC_FILE_HPP_
