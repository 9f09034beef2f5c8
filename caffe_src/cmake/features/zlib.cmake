# Lists and MNIST's files may be gzipped.
find_library(Z_LIBRARY z REQUIRED)
list(APPEND Caffe_LINKER_LIBS PRIVATE ${Z_LIBRARY})
