# Highway's vectorised sort ranks large pooling windows.
kernels_use_library(hwy_contrib hwy/contrib/sort/vqsort.h)
