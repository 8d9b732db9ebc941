# Each folder is frozen: it stands for what users built against that release.
find_package(Python REQUIRED COMPONENTS Interpreter)
foreach(release first second)
  add_executable(${release}_release_program ${release}/program.c)
  target_include_directories(${release}_release_program PRIVATE ${release})
  target_link_libraries(${release}_release_program PRIVATE $<TARGET_FILE:oarlock>)
  add_dependencies(${release}_release_program oarlock)
  set_target_properties(${release}_release_program PROPERTIES
    BUILD_RPATH $<TARGET_FILE_DIR:oarlock> RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME ${release}_release_declarations
    COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/compare.py
      ${CMAKE_CURRENT_SOURCE_DIR}/${release} ${PROJECT_SOURCE_DIR}/include/oarlock
      $<TARGET_FILE:oarlock>)
endforeach()

add_library(first_release_plugin MODULE first/plugin.c)
target_include_directories(first_release_plugin PRIVATE first)
set_target_properties(first_release_plugin PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_test(NAME first_release_program
  COMMAND first_release_program $<TARGET_FILE:first_release_plugin>)
add_test(NAME second_release_program COMMAND second_release_program)
