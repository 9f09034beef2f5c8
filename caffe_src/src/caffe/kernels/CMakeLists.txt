# The kernels, as a library that cannot see Caffe. It also builds alone: cmake -S THIS_FOLDER.
cmake_minimum_required(VERSION 3.18)
project(caffe_kernels CXX)

# The include path holds a link to this folder and nothing else.
set(include_root ${CMAKE_CURRENT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${include_root}/caffe)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/caffe/kernels SYMBOLIC)
set_property(DIRECTORY PROPERTY INCLUDE_DIRECTORIES ${include_root})

file(GLOB_RECURSE sources *.cpp)
if(HAVE_CUDA)
  file(GLOB_RECURSE cuda_sources *.cu)
endif()
add_library(caffe_kernels OBJECT ${sources} ${cuda_sources})
set_target_properties(caffe_kernels PROPERTIES CXX_STANDARD 17 POSITION_INDEPENDENT_CODE ON)
target_compile_options(caffe_kernels PRIVATE
                       "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-fno-semantic-interposition>")

function(kernels_use_library name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  target_include_directories(caffe_kernels PRIVATE ${${name}_INCLUDE_DIR})
  target_link_libraries(caffe_kernels PRIVATE ${${name}_LIBRARY})
endfunction()

find_package(OpenMP REQUIRED COMPONENTS CXX)
target_link_libraries(caffe_kernels PRIVATE OpenMP::OpenMP_CXX)
kernels_use_library(hwy hwy/highway.h)

# Each target compiles every kernel once more, so only the distinct ones are built. SVE is left
# out because its vectors cannot be kept in arrays.
set(simd_targets "HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_NEON|HWY_EMU128|HWY_SCALAR")
file(STRINGS ${hwy_INCLUDE_DIR}/hwy/detect_targets.h has_plain_neon
     REGEX "define HWY_NEON_WITHOUT_AES")
if(has_plain_neon)
  string(APPEND simd_targets "|HWY_NEON_WITHOUT_AES")
endif()
target_compile_definitions(caffe_kernels PRIVATE "HWY_DISABLED_TARGETS=(~(${simd_targets}))")

# Highway's NEON target includes the AES instructions, though no kernel uses one. GCC does not give
# a pragma's target to the implicit constructor of a struct of vectors, so it must be the baseline.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  target_compile_options(caffe_kernels PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-march=armv8-a+crypto>)
endif()

# An operation names further libraries in its own folder.
file(GLOB library_lists */libraries.cmake)
foreach(library_list ${library_lists})
  include(${library_list})
endforeach()
