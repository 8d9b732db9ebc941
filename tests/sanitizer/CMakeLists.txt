if(NOT OARLOCK_SANITIZE STREQUAL "thread")
  return()
endif()
add_library(thread_local_library MODULE thread_local_library.cpp)
set_target_properties(thread_local_library PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
oarlock_add_test(sanitizer_options_test SOURCES options_test.cpp LIBRARIES ${CMAKE_DL_LIBS})
add_dependencies(sanitizer_options_test thread_local_library)
target_compile_definitions(sanitizer_options_test PRIVATE
  THREAD_LOCAL_LIBRARY="$<TARGET_FILE:thread_local_library>")
