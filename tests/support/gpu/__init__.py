"""The CUDA kernels behind a C interface, for a device or a simulated grid. Needs no Caffe."""
