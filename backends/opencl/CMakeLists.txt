# The Khronos headers suit every target, so a cross build takes the host's. They are reached through
# a link, which keeps the rest of the host's include folder out of such a build.
find_path(OARLOCK_OPENCL_INCLUDE_DIR CL/cl_half.h CMAKE_FIND_ROOT_PATH_BOTH HINTS /usr/include)
if(NOT OARLOCK_OPENCL_INCLUDE_DIR)
  message(STATUS "No Khronos OpenCL headers: building without OpenCL devices")
  oarlock_add_layer(opencl_backend USES base SOURCES absent.cpp)
  return()
endif()

file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/khronos)
file(CREATE_LINK ${OARLOCK_OPENCL_INCLUDE_DIR}/CL ${CMAKE_CURRENT_BINARY_DIR}/khronos/CL SYMBOLIC)
add_library(oarlock_opencl_headers INTERFACE)
target_include_directories(oarlock_opencl_headers SYSTEM INTERFACE
  ${CMAKE_CURRENT_BINARY_DIR}/khronos)
target_compile_definitions(oarlock_opencl_headers INTERFACE
  CL_TARGET_OPENCL_VERSION=300 CL_USE_DEPRECATED_OPENCL_1_2_APIS)

oarlock_add_layer(opencl_backend USES base backend_common SOURCES
  clblast.cpp command_buffer.cpp device.cpp discovery.cpp gemm.cpp graphs.cpp installed_drivers.cpp
  kernel.cpp loader.cpp memory.cpp program.cpp queues.cpp sealed_binary.cpp table.cpp transfers.cpp
  widening_gemm.cpp)
target_link_libraries(oarlock_opencl_backend_objects PRIVATE oarlock_opencl_headers)
