# The promises of the cpu and sim backends and of plugin loading, through the public API.
set(example_source ${PROJECT_SOURCE_DIR}/examples/plugin/example_backend.c)
set(modules "")
function(add_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "SOURCES;DEFINITIONS")
  add_library(test_${name} MODULE ${module_SOURCES})
  target_include_directories(test_${name} PRIVATE
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/examples/plugin)
  target_compile_definitions(test_${name} PRIVATE ${module_DEFINITIONS})
  set_target_properties(test_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set(modules ${modules} test_${name} PARENT_SCOPE)
endfunction()

add_module(example SOURCES ${example_source})
add_module(altered SOURCES altered_plugin.c)
add_module(plain_cblas SOURCES strict_cblas.c)
add_module(prefixed_cblas SOURCES strict_cblas.c DEFINITIONS PREFIXED)

oarlock_add_test(backends_test SOURCES cpu_test.cpp gemm_library_test.cpp gemm_numbers_test.cpp
  gemm_test.cpp plugin_test.cpp sim_test.cpp LIBRARIES oarlock::oarlock ${CMAKE_DL_LIBS})
target_include_directories(backends_test PRIVATE ${PROJECT_SOURCE_DIR}/backends)
target_compile_definitions(backends_test PRIVATE MODULE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
add_dependencies(backends_test ${modules})

# The same products through a BLAS that the user has named.
function(add_gemm_test name library)
  add_test(NAME cpu_gemm_${name} COMMAND backends_test --gtest_brief=1 --gtest_filter=CpuGemm.*)
  set_tests_properties(cpu_gemm_${name} PROPERTIES TIMEOUT 300
    ENVIRONMENT OARLOCK_CPU_LIBRARY=${library})
endfunction()
add_gemm_test(cblas $<TARGET_FILE:test_plain_cblas>)
add_gemm_test(serial_cblas $<TARGET_FILE:test_prefixed_cblas>)
find_library(OARLOCK_BLIS_LIBRARY NAMES libblis.so.4 blis)
if(OARLOCK_BLIS_LIBRARY)
  add_gemm_test(blis ${OARLOCK_BLIS_LIBRARY})
endif()
