# The target of a cross build has no GoogleTest, which these do without.
if(CMAKE_CROSSCOMPILING)
  include(conformance/Conformance.cmake)
  add_subdirectory(conformance)
  add_subdirectory(arm)
  add_subdirectory(gemm)
  return()
endif()

find_package(GTest REQUIRED)

# Tests are never timed, and they compile much faster unoptimised.
add_compile_options(-O0)

add_library(oarlock_test_support INTERFACE)
target_include_directories(oarlock_test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})

include(conformance/Conformance.cmake)
include(fakes/Fakes.cmake)
include(opencl/Pocl.cmake)
find_library(OARLOCK_NVRTC nvrtc HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES lib64)

oarlock_add_subfolders(unit)
oarlock_add_subfolders(.)
