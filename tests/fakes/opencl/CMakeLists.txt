find_library(OARLOCK_REAL_OPENCL NAMES libOpenCL.so.1)
if(NOT OARLOCK_REAL_OPENCL)
  set(OARLOCK_REAL_OPENCL /nonexistent) # every forwarded call then fails
endif()

fake_objects(opencl drivers.cpp layer.cpp)
target_compile_definitions(fake_opencl_objects PRIVATE FAKE_REAL_OPENCL="${OARLOCK_REAL_OPENCL}")
fake_library(opencl libOpenCL.so.1 opencl 300
  VERSIONS OPENCL_1.0 OPENCL_1.1 OPENCL_1.2 OPENCL_2.0 OPENCL_2.1 OPENCL_2.2 OPENCL_3.0)
