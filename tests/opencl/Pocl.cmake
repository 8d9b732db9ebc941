# Sets `pocl` to the environment of a test that runs on PoCL, where that is installed.
find_library(OARLOCK_OPENCL_LOADER OpenCL)
find_file(OARLOCK_POCL_ICD pocl.icd PATHS /etc/OpenCL/vendors NO_DEFAULT_PATH)
if(NOT TARGET oarlock_opencl_headers OR NOT OARLOCK_OPENCL_LOADER OR NOT OARLOCK_POCL_ICD)
  return()
endif()

# PoCL alone, with two devices. The presets' builds share one kernel cache.
cmake_path(GET PROJECT_BINARY_DIR PARENT_PATH builds)
if(NOT builds STREQUAL "${PROJECT_SOURCE_DIR}/build")
  set(builds ${PROJECT_BINARY_DIR})
endif()
set(pocl OCL_ICD_VENDORS=${OARLOCK_POCL_ICD} "POCL_DEVICES=pthread pthread"
  POCL_CACHE_DIR=${builds}/pocl-cache POCL_MEMORY_LIMIT=1
  LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_LIST_DIR}/pocl_leaks.txt:print_suppressions=0)
