# Patches Caffe into build/caffe, then builds it with its own CMake files.
cmake_minimum_required(VERSION 3.18)
project(rankcaffe C CXX)

option(RANKCAFFE_SANITIZE "Build with ASan and UBSan" OFF)
option(BUILD_docs "Build Caffe's Doxygen pages" OFF)

# A conda environment's compiler goes with that environment's libraries, before the system's.
get_filename_component(compiler_prefix ${CMAKE_CXX_COMPILER}/../.. ABSOLUTE)
if(EXISTS ${compiler_prefix}/conda-meta)
  list(PREPEND CMAKE_PREFIX_PATH ${compiler_prefix})
  add_link_options(LINKER:--as-needed)  # As Debian's does. Protobuf names all of Abseil.
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

set(build_hook ${Python_EXECUTABLE} -B -m devtools.setup.build_hooks)
function(call_build_hook result)
  execute_process(COMMAND ${build_hook} ${ARGN}
                  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools RESULT_VARIABLE failed
                  OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(failed)
    message(FATAL_ERROR "The build could not be set up; the reason is above.")
  endif()
  set(${result} "${output}" PARENT_SCOPE)
endfunction()

if(SKBUILD_STATE STREQUAL "sdist")
  call_build_hook(unused bundle)
  return()
endif()
call_build_hook(unused patch)

if(NOT DEFINED CPU_ONLY OR VARIANT_IS_DETECTED)
  set(VARIANT_IS_DETECTED ON CACHE INTERNAL "")
  call_build_hook(defines defines)
  foreach(name CPU_ONLY CMAKE_CUDA_ARCHITECTURES RANKCAFFE_NVCC)
    unset(${name} CACHE)
    if(defines MATCHES "${name}=([^\n]*)")
      set(${name} "${CMAKE_MATCH_1}" CACHE STRING "")
    endif()
  endforeach()
endif()
if(NOT CPU_ONLY)
  option(USE_NCCL "Train on several GPUs" ON)
  set(CMAKE_CUDA_COMPILER ${RANKCAFFE_NVCC})
  if(NOT RANKCAFFE_NVCC)
    call_build_hook(CMAKE_CUDA_COMPILER toolkit ${PROJECT_BINARY_DIR}/toolkit)
  endif()
endif()

find_program(CCACHE ccache)
if(CCACHE)
  # With relative paths in its keys, the cache serves every checkout.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
  # An nvcc from a wheel has a new date in every environment, so it is known by its version.
  set(CMAKE_CUDA_COMPILER_LAUNCHER env "CCACHE_COMPILERCHECK=%compiler% --version"
      ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

if(RANKCAFFE_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -DNDEBUG")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# Abseil asks for this later on. Before glibc 2.34, the second build's flags would then be new.
set(THREADS_PREFER_PTHREAD_FLAG ON)
add_subdirectory(build/caffe caffe)

# Caffe exports its include paths, and CMake refuses those inside the checkout, such as .conda/.
foreach(target caffe caffeproto)
  get_target_property(folders ${target} INTERFACE_INCLUDE_DIRECTORIES)
  set_property(TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES "$<BUILD_INTERFACE:${folders}>")
endforeach()

if(NOT CPU_ONLY AND NOT RANKCAFFE_NVCC)
  # NVIDIA's wheels are installed beside the caffe package.
  get_directory_property(modules DIRECTORY build/caffe/python/caffe/bindings BUILDSYSTEM_TARGETS)
  foreach(wheel cu13 cudnn nccl)
    set_property(TARGET caffe ${modules} APPEND PROPERTY INSTALL_RPATH $ORIGIN/../nvidia/${wheel}/lib)
  endforeach()
  # cuDNN compiles kernels with NVRTC, whose wheel has no search path for its own libnvrtc-builtins.
  # Loaded by libcaffe, it inherits ours, provided that is an RPATH and not a RUNPATH.
  target_link_libraries(caffe PRIVATE -Wl,--push-state,--no-as-needed
                        ${PROJECT_BINARY_DIR}/toolkit/lib64/libnvrtc.so -Wl,--pop-state)
  target_link_options(caffe PRIVATE LINKER:--disable-new-dtags)
endif()

add_custom_target(python_package)
add_dependencies(python_package pycaffe)
if(NOT RANKCAFFE_SANITIZE)  # Making the stubs loads the bindings, which would then need ASan.
  set(stubs ${PROJECT_BINARY_DIR}/stubs)
  get_directory_property(protoc DIRECTORY build/caffe DEFINITION PROTOBUF_PROTOC_EXECUTABLE)
  add_custom_command(OUTPUT ${stubs}/caffe/py.typed
                     COMMAND ${build_hook} stubs $<TARGET_FILE:pycaffe> ${protoc} ${stubs}
                     DEPENDS pycaffe build/caffe/python/caffe/__init__.py
                             tools/devtools/setup/stubs.py tools/devtools/setup/refinements.pyi
                     WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools VERBATIM)
  add_custom_target(stubs DEPENDS ${stubs}/caffe/py.typed)
  add_dependencies(python_package stubs)
  install(DIRECTORY ${stubs}/caffe DESTINATION . COMPONENT python)
endif()

# The tests only call into libcaffe, and take far longer to optimise than to run.
target_compile_options(test.testbin PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
target_compile_options(gtest PRIVATE -O0 -w)
