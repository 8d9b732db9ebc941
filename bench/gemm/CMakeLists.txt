# The contestants of `./dev bench gemm`. That builds the peers again if it can get a newer oneDNN.
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_library(OARLOCK_DNNL_LIBRARY dnnl)
if(NOT OARLOCK_DNNL_LIBRARY)
  return()
endif()
add_executable(gemm_ours ours.cpp)
target_link_libraries(gemm_ours PRIVATE oarlock::oarlock)
add_executable(gemm_peers peers.cpp)
target_link_libraries(gemm_peers PRIVATE ${OARLOCK_DNNL_LIBRARY} OpenMP::OpenMP_CXX)
set_target_properties(gemm_ours gemm_peers PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench/bin)
