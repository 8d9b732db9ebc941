find_library(OARLOCK_OPENCL_LOADER OpenCL)
if(TARGET oarlock_opencl_headers AND OARLOCK_OPENCL_LOADER)
  oarlock_add_benchmark(opencl_bench SOURCES opencl_bench.cpp
    LIBRARIES oarlock oarlock_opencl_headers ${OARLOCK_OPENCL_LOADER})
  target_include_directories(opencl_bench PRIVATE ${PROJECT_SOURCE_DIR}/backends)
endif()
