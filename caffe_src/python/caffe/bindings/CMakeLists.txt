# `cmake --install . --component python --prefix DIR` lays out the whole package as DIR/caffe.
if(NOT BUILD_python)
  return()
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_hint OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 CONFIG REQUIRED HINTS ${pybind11_hint})

file(GLOB binding_sources *.cpp)
pybind11_add_module(pycaffe NO_EXTRAS ${binding_sources})
# With hidden symbols the module would get empty layer and solver registries of its own.
set_target_properties(pycaffe PROPERTIES OUTPUT_NAME _caffe CXX_VISIBILITY_PRESET default)
target_compile_options(pycaffe PRIVATE -Wno-attributes -O1)  # Glue only, and slow to optimise.
target_link_libraries(pycaffe PRIVATE caffe)
set(modules pycaffe)

# The tools run inside the interpreter (see commands.py), which lets them use Python layers.
file(GLOB tool_sources ${PROJECT_SOURCE_DIR}/tools/*.cpp
                       ${PROJECT_SOURCE_DIR}/examples/*/convert_*.cpp)
add_library(tool_main OBJECT ${Caffe_SRC_DIR}/tool_main.cpp)
foreach(source ${tool_sources})
  get_filename_component(tool ${source} NAME_WE)
  add_library(tool_${tool} MODULE ${source})
  set_target_properties(tool_${tool} PROPERTIES PREFIX "")
  target_compile_options(tool_${tool} PRIVATE -O1)
  target_link_options(tool_${tool} PRIVATE "LINKER:--wrap=main")
  target_link_libraries(tool_${tool} PRIVATE tool_main caffe)
  add_dependencies(pycaffe tool_${tool})
  list(APPEND modules tool_${tool})
endforeach()

# The kernels that have a C interface, without Caffe. Loaded after PyTorch, it runs on PyTorch's
# threads, and brings no BLAS, protobuf or thread settings into the process.
set(exported "caffe_kernels[.]dir/([.]/)?(common|pooling|dropout|per_node_drop)/")
set(objects "$<FILTER:$<TARGET_OBJECTS:caffe_kernels>,INCLUDE,${exported}>")
add_library(kernels_alone MODULE "$<FILTER:${objects},EXCLUDE,/quota[.]cpp>")
set_target_properties(kernels_alone PROPERTIES OUTPUT_NAME caffe_kernels LINKER_LANGUAGE CXX)
find_package(OpenMP REQUIRED COMPONENTS CXX)
get_target_property(kernel_libraries caffe_kernels LINK_LIBRARIES)
target_link_libraries(kernels_alone PRIVATE ${kernel_libraries} $<TARGET_NAME_IF_EXISTS:CUDA::cudart>)
target_link_options(kernels_alone PRIVATE "LINKER:--as-needed,--no-undefined")
add_dependencies(pycaffe kernels_alone)
list(APPEND modules kernels_alone)

# A wheel cannot hold the links of a versioned library.
set_property(TARGET caffe PROPERTY VERSION)
set_property(TARGET caffe PROPERTY SOVERSION)
set_target_properties(caffe ${modules} PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS caffe ${modules} LIBRARY DESTINATION caffe COMPONENT python)

file(GLOB package_files ${PROJECT_SOURCE_DIR}/python/caffe/*.py)
foreach(file ${package_files})
  get_filename_component(real_file ${file} REALPATH)
  install(FILES ${real_file} DESTINATION caffe COMPONENT python)
endforeach()
install(FILES ${proto_gen_folder}/caffe_pb2.py ${PROJECT_BINARY_DIR}/__init__.py
        DESTINATION caffe/proto COMPONENT python)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/python/caffe/imagenet DESTINATION caffe COMPONENT python)
install(FILES ${PROJECT_SOURCE_DIR}/python/draw_net.py ${PROJECT_SOURCE_DIR}/tools/extra/summarize.py
        DESTINATION caffe/scripts COMPONENT python)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION caffe COMPONENT python)
