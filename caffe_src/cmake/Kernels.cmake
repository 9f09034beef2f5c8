# Builds the kernels by their own rules, and puts their objects into libcaffe.
add_subdirectory(kernels)
list(FILTER srcs EXCLUDE REGEX "/src/caffe/kernels/")
list(FILTER cuda EXCLUDE REGEX "/src/caffe/kernels/")
list(APPEND srcs $<TARGET_OBJECTS:caffe_kernels>)

find_package(OpenMP REQUIRED COMPONENTS CXX)  # Its target is known only where it was looked for.
get_target_property(kernel_libraries caffe_kernels LINK_LIBRARIES)
list(APPEND Caffe_LINKER_LIBS PRIVATE ${kernel_libraries})
list(APPEND Caffe_INCLUDE_DIRS PUBLIC $<BUILD_INTERFACE:${Caffe_SRC_DIR}>)
list(APPEND Caffe_COMPILE_OPTIONS PRIVATE
     "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-fno-semantic-interposition>")
install(DIRECTORY kernels DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/caffe
        FILES_MATCHING PATTERN *.h*)
