if(NOT pocl)
  message(STATUS "No OpenCL headers, loader or PoCL: OpenCL is not tested")
  return()
endif()

find_path(OARLOCK_CLBLAST_INCLUDE_DIR clblast_c.h)
if(OARLOCK_CLBLAST_INCLUDE_DIR)
  add_library(opencl_declarations_check OBJECT declarations_check.cpp)
  target_link_libraries(opencl_declarations_check PRIVATE
    oarlock_test_support oarlock_internal_headers oarlock_opencl_headers)
  target_include_directories(opencl_declarations_check PRIVATE ${PROJECT_SOURCE_DIR}/backends)
  target_include_directories(opencl_declarations_check SYSTEM PRIVATE
    ${OARLOCK_CLBLAST_INCLUDE_DIR})
endif()

oarlock_fakes_path(path opencl cuda)
set(through_the_layer LD_LIBRARY_PATH=${path} OARLOCK_FAKE=strict=1)

oarlock_add_conformance(opencl DEVICE opencl:0 ENVIRONMENT ${pocl})
oarlock_add_conformance(opencl_flushes DEVICE opencl:1 DEPENDS fake_opencl fake_cuda
  ENVIRONMENT ${pocl} ${through_the_layer} OARLOCK_FAKE_OPENCL=leaks=1)

oarlock_add_test(opencl_test
  SOURCES discovery_test.cpp drivers_test.cpp gemm_test.cpp interop_test.cpp work_test.cpp
  LIBRARIES oarlock oarlock_opencl_headers ${OARLOCK_OPENCL_LOADER} ${CMAKE_DL_LIBS}
  ENVIRONMENT ${pocl} ${through_the_layer})
oarlock_use_fakes(opencl_test opencl cuda)

# One at a time, so that only the first compiles CLBlast's kernels. They are long, so they start early.
set_tests_properties(conformance_opencl conformance_opencl_flushes opencl_test PROPERTIES
  RESOURCE_LOCK pocl_cache COST 100)
