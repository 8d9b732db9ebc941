oarlock_find_headers(OARLOCK_JSON_INCLUDE_DIR nlohmann/json.hpp json)
find_path(OARLOCK_PCRE2_INCLUDE_DIR pcre2.h)
find_library(OARLOCK_PCRE2_LIBRARY NAMES libpcre2-8.a pcre2-8)  # static, so that the bundle can carry it
if(NOT OARLOCK_PCRE2_INCLUDE_DIR OR NOT OARLOCK_PCRE2_LIBRARY)
  message(STATUS "No PCRE2: the gpt2 example is not built")
  return()
endif()

add_executable(example_gpt2
  checkpoint.cpp device_kernels.cpp folder.cpp host_kernels.cpp main.cpp model.cpp tokenizer.cpp
  vocabulary.cpp)
target_link_libraries(example_gpt2 PRIVATE oarlock::oarlock ${OARLOCK_PCRE2_LIBRARY})
target_include_directories(example_gpt2 SYSTEM PRIVATE
  ${OARLOCK_JSON_INCLUDE_DIR} ${OARLOCK_PCRE2_INCLUDE_DIR})
# nlohmann/json is slow to compile, so its two users are compiled as one.
set_target_properties(example_gpt2 PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(folder.cpp vocabulary.cpp PROPERTIES UNITY_GROUP json)
target_compile_definitions(example_gpt2 PRIVATE JSON_DIAGNOSTICS=1)  # errors name the key
target_compile_options(example_gpt2 PRIVATE -fopenmp-simd)
