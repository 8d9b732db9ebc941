# Compiler settings, and the functions that every folder declares its targets with.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 99)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)  # several times faster from cold, and what CI builds
endif()
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra -fno-semantic-interposition $<$<BOOL:${OARLOCK_WERROR}>:-Werror>)
if(OARLOCK_SANITIZE)
  add_compile_options(-fsanitize=${OARLOCK_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${OARLOCK_SANITIZE})
endif()

find_package(Threads REQUIRED)

# Adds every folder under `parent` that has a CMakeLists.txt.
function(oarlock_add_subfolders parent)
  file(GLOB lists CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${parent}/*/CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    cmake_path(NORMAL_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# A part of liboarlock. Unit tests link `oarlock_<name>` to reach its internals.
function(oarlock_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "SOURCES;USES")
  add_library(oarlock_${name}_objects OBJECT ${layer_SOURCES})
  add_library(oarlock_${name} STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:oarlock_${name}_objects>)
  list(TRANSFORM layer_USES PREPEND oarlock_)
  foreach(target oarlock_${name}_objects oarlock_${name})
    target_link_libraries(${target} PUBLIC oarlock_internal_headers)
  endforeach()
  target_link_libraries(oarlock_${name} PUBLIC ${layer_USES} Threads::Threads ${CMAKE_DL_LIBS})
  set_property(GLOBAL APPEND PROPERTY OARLOCK_OBJECTS $<TARGET_OBJECTS:oarlock_${name}_objects>)
endfunction()

# GoogleTest's templates take twice as long to compile under UBSan, which stays on for the product.
if(OARLOCK_SANITIZE)
  set(oarlock_gtest_options -fno-sanitize=undefined)
endif()

# `sanitizer` is ASAN or TSAN. Setting its variable outright would lose the preset's options.
function(oarlock_add_sanitizer_option test sanitizer option)
  set_property(TEST ${test} APPEND PROPERTY ENVIRONMENT_MODIFICATION
    ${sanitizer}_OPTIONS=path_list_append:${option})
endfunction()

# A GoogleTest program, run by CTest as one test.
function(oarlock_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES;ENVIRONMENT")
  add_executable(${name} ${test_SOURCES})
  target_link_libraries(${name} PRIVATE ${test_LIBRARIES} oarlock_test_support GTest::gmock_main)
  target_compile_options(${name} PRIVATE ${oarlock_gtest_options})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 ENVIRONMENT "${test_ENVIRONMENT}")
endfunction()

# A Google Benchmark program. `./dev bench` runs each one.
function(oarlock_add_benchmark name)
  cmake_parse_arguments(PARSE_ARGV 1 bench "" "" "SOURCES;LIBRARIES")
  find_package(benchmark REQUIRED)
  add_executable(${name} ${bench_SOURCES})
  target_link_libraries(${name} PRIVATE ${bench_LIBRARIES} benchmark::benchmark)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/bench)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench/bin)
endfunction()

# fmt is compiled into src/base/format.cpp, so liboarlock does not need it to load.
oarlock_find_headers(OARLOCK_FMT_INCLUDE_DIR fmt/core.h fmt)
add_library(oarlock_internal_headers INTERFACE)
target_include_directories(oarlock_internal_headers INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(oarlock_internal_headers SYSTEM INTERFACE ${OARLOCK_FMT_INCLUDE_DIR})
target_compile_definitions(oarlock_internal_headers INTERFACE $<$<CONFIG:Debug>:OARLOCK_ASSERTIONS>)
if(OARLOCK_SANITIZE)
  target_compile_definitions(oarlock_internal_headers INTERFACE OARLOCK_ASSERTIONS)
endif()
