# The kernel library, in a program that an emulator can run.
cmake_minimum_required(VERSION 3.18)
project(kernel_driver CXX)

add_subdirectory(../../caffe_src/src/caffe/kernels kernels)
add_executable(driver driver.cpp)
set_target_properties(driver PROPERTIES CXX_STANDARD 17)
target_include_directories(driver PRIVATE ../../caffe_src/src)
target_link_libraries(driver PRIVATE caffe_kernels)
target_link_options(driver PRIVATE LINKER:--allow-shlib-undefined)
