#include "caffe/base/hdf5_file.hpp"

#include "caffe/base/atomic_file.hpp"
#include "caffe/base/error.hpp"

namespace caffe {

HDF5File::HDF5File(const std::string& path, Mode mode) : path_(path) {
  constexpr size_t kGrowthBytes = 1 << 20;
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // We report errors, in one line.
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_fclose_degree(access, H5F_CLOSE_STRONG);
  if (mode != kCreate) {
    id_ = H5Fopen(path.c_str(), mode == kRead ? H5F_ACC_RDONLY : H5F_ACC_RDWR, access);
  } else {
    H5Pset_fapl_core(access, kGrowthBytes, /*backing_store=*/false);
    id_ = H5Fcreate((path + ".in-memory").c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access);
  }
  H5Pclose(access);
  if (id_ < 0) {
    LOG(FATAL) << "cannot open " << path << ": it is missing, cut short or not HDF5"
               << (mode == kUpdate ? ", or another program has it open" : "");
  }
}

HDF5File::~HDF5File() { H5Fclose(id_); }

void HDF5File::Commit() {
  CHECK_GE(H5Fflush(id_, H5F_SCOPE_GLOBAL), 0);
  const ssize_t size = H5Fget_file_image(id_, nullptr, 0);
  CHECK_GT(size, 0);
  std::string image(size, '\0');
  CHECK_EQ(H5Fget_file_image(id_, image.data(), size), size);
  WriteFileAtomically(path_, image);
}

}  // namespace caffe
