# Debian ships OpenCV's CMake package only with all of OpenCV, GUI included; three modules suffice.
if(OpenCV_ROOT)
  set(nowhere_else NO_DEFAULT_PATH)
endif()
find_path(OpenCV_INCLUDE_DIRS opencv2/imgcodecs.hpp HINTS ${OpenCV_ROOT}/include
          PATH_SUFFIXES opencv5 opencv4 ${nowhere_else} REQUIRED)
set(OpenCV_LIBS "")
foreach(module imgcodecs imgproc core)
  find_library(OpenCV_${module}_LIBRARY opencv_${module} HINTS ${OpenCV_ROOT}/lib ${nowhere_else}
               REQUIRED)
  list(APPEND OpenCV_LIBS ${OpenCV_${module}_LIBRARY})
endforeach()
