# What the language models share: their command line, their files and their tokenizer.
oarlock_find_headers(OARLOCK_JSON_INCLUDE_DIR nlohmann/json.hpp json)
find_path(OARLOCK_PCRE2_INCLUDE_DIR pcre2.h)
find_library(OARLOCK_PCRE2_LIBRARY NAMES libpcre2-8.a pcre2-8)  # static, so that the bundle can carry it
if(NOT OARLOCK_PCRE2_INCLUDE_DIR OR NOT OARLOCK_PCRE2_LIBRARY)
  message(STATUS "No PCRE2: the gpt2 and llama examples are not built")
  return()
endif()

add_library(example_common STATIC command_line.cpp folder.cpp tokenizer.cpp vocabulary.cpp)
target_link_libraries(example_common PUBLIC oarlock::oarlock PRIVATE ${OARLOCK_PCRE2_LIBRARY})
target_include_directories(example_common PUBLIC ..)
target_include_directories(example_common SYSTEM PRIVATE
  ${OARLOCK_JSON_INCLUDE_DIR} ${OARLOCK_PCRE2_INCLUDE_DIR})
# nlohmann/json is slow to compile, so its users are compiled as one, and no header shows it.
set_target_properties(example_common PROPERTIES UNITY_BUILD ON)
target_compile_definitions(example_common PRIVATE JSON_DIAGNOSTICS=1)  # errors name the key
# With that, GCC 12 warns of a branch of nlohmann/json that cannot be reached.
target_compile_options(example_common PRIVATE -Wno-array-bounds)
