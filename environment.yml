# The compiler and libraries of a source build, for a machine without root or without Debian's
# packages. scripts/run and scripts/test make it in .conda/ by themselves. See docs/install.md.
name: rankcaffe
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - gxx=14  # The newest that the nvcc of both CUDA 12 and CUDA 13 accepts.
  - sysroot_linux-64=2.28  # What is built then runs on any glibc from 2.28 on.
  - binutils
  - ccache
  - cmake
  - git
  - ninja
  - libboost-devel
  - gflags
  - glog
  - libprotobuf
  - hdf5
  - leveldb
  - lmdb
  - snappy
  - zlib
  - libopencv
  - libhwy
  # The kernels and PyTorch share GNU's OpenMP. OpenBLAS's OpenMP flavour would bring LLVM's.
  - _openmp_mutex=*=*gnu
  - openblas=*=pthreads*
  - onednn=*=omp*
  - graphviz  # For caffe.draw.
