# CUDA 12 or 13 through CMake's own CUDA language, with cuDNN and NCCL where they are found.
if(CPU_ONLY)
  return()
endif()

set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)
set(HAVE_CUDA TRUE)
list(APPEND Caffe_LINKER_LIBS PUBLIC CUDA::cudart CUDA::cublas CUDA::curand)

if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 13)
  # The im2col test launches libcaffe's kernels, which CUDA 13 would hide from it.
  string(APPEND CMAKE_CUDA_FLAGS
         " -static-global-template-stub=false -device-entity-has-hidden-visibility=false")
endif()

# Turns USE_<package> off unless the toolkit or the system has the header and the library.
function(find_beside_toolkit package name)
  find_path(${package}_INCLUDE_DIR ${name}.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(${package}_LIBRARIES ${name} HINTS ${CUDAToolkit_LIBRARY_DIR})
  if(USE_${package} AND NOT (${package}_INCLUDE_DIR AND ${package}_LIBRARIES))
    message(WARNING "${package} was not found. Building without it.")
    set(USE_${package} OFF PARENT_SCOPE)
  endif()
endfunction()
find_beside_toolkit(CUDNN cudnn)
find_beside_toolkit(NCCL nccl)  # Dependencies.cmake links it.

if(USE_CUDNN)
  set(HAVE_CUDNN TRUE)
  list(APPEND Caffe_DEFINITIONS PUBLIC -DUSE_CUDNN)
  list(APPEND Caffe_INCLUDE_DIRS PUBLIC $<BUILD_INTERFACE:${CUDNN_INCLUDE_DIR}>)
  list(APPEND Caffe_LINKER_LIBS PUBLIC ${CUDNN_LIBRARIES})
endif()

# For caffe_config.h and the summary.
set(CUDA_TEST_DEVICE -1)
set(CUDA_VERSION ${CUDAToolkit_VERSION})
set(NVCC_FLAGS_EXTRA_readable ${CMAKE_CUDA_ARCHITECTURES})
