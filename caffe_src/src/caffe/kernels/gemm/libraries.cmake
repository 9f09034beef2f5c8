# Not through oneDNN's own CMake package, which also demands OpenCL's development files.
kernels_use_library(dnnl dnnl.hpp)
