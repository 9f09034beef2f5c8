"""The CUDA kernels, built for a device or for a simulated grid. Needs no Caffe."""
