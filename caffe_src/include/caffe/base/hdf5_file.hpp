#ifndef CAFFE_BASE_HDF5_FILE_HPP_
#define CAFFE_BASE_HDF5_FILE_HPP_

#include <hdf5.h>

#include <string>

namespace caffe {

// An open HDF5 file that is closed, with all that is open in it, when an error unwinds.
class HDF5File {
 public:
  // A new file is built in memory: HDF5 does not recover from a failed write.
  enum Mode { kRead, kUpdate, kCreate };

  HDF5File(const std::string& path, Mode mode);
  HDF5File(const HDF5File&) = delete;
  ~HDF5File();

  hid_t id() const { return id_; }

  // Writes a new file to its path, atomically.
  void Commit();

 private:
  std::string path_;
  hid_t id_;
};

}  // namespace caffe

#endif  // CAFFE_BASE_HDF5_FILE_HPP_
