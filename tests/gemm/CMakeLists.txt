# The cpu backend's ways of multiplying, one by one. Without GoogleTest, so that it runs on ARM too.
add_executable(gemm_methods_test methods_test.cpp)
target_link_libraries(gemm_methods_test PRIVATE oarlock_cpu_backend)
target_include_directories(gemm_methods_test PRIVATE ${PROJECT_SOURCE_DIR}/backends)
target_compile_options(gemm_methods_test PRIVATE -O2 -fno-sanitize=undefined)
set_target_properties(gemm_methods_test PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

function(add_methods_test name)
  add_test(NAME gemm_${name} COMMAND gemm_methods_test ${ARGN})
  set_tests_properties(gemm_${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
endfunction()

if(CMAKE_CROSSCOMPILING OR OARLOCK_SANITIZE)
  add_methods_test(kernels kernels 150)
else()
  add_methods_test(kernels kernels 600)
endif()
if(CMAKE_CROSSCOMPILING)
  return()
endif()
add_methods_test(onednn onednn 150)

find_path(OARLOCK_DNNL_INCLUDE_DIR dnnl.h)
if(OARLOCK_DNNL_INCLUDE_DIR)
  add_library(onednn_declarations_check OBJECT declarations_check.cpp)
  target_include_directories(onednn_declarations_check PRIVATE ${PROJECT_SOURCE_DIR}/backends)
  target_include_directories(onednn_declarations_check SYSTEM PRIVATE ${OARLOCK_DNNL_INCLUDE_DIR})
endif()
