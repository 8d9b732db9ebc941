# Compiles and runs the C++ of the README and of docs/, as it stands there.

# Writes each block of `page` to PAGE_N`ending`, and adds those names to `out`.
function(extract_blocks out page ending)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  cmake_path(GET page STEM stem)
  string(MAKE_C_IDENTIFIER ${stem} stem)
  file(READ ${page} text)
  set(number 0)
  while(text MATCHES "```(cpp|c)\n([^`]*)```(.*)")
    math(EXPR number "${number} + 1")
    set(text "${CMAKE_MATCH_3}")
    set(block "${CMAKE_MATCH_2}")
    file(CONFIGURE OUTPUT ${stem}_${number}${ending} CONTENT "@block@" @ONLY)
    list(APPEND ${out} ${stem}_${number})
  endwhile()
  set(${out} ${${out}} PARENT_SCOPE)
endfunction()

extract_blocks(programs ${PROJECT_SOURCE_DIR}/README.md .cpp)
add_executable(readme_program ${CMAKE_CURRENT_BINARY_DIR}/README_1.cpp)
target_link_libraries(readme_program PRIVATE oarlock::oarlock)
add_test(NAME manual_readme COMMAND readme_program)
set_tests_properties(manual_readme PROPERTIES
  ENVIRONMENT "OARLOCK_DEVICES=cpu;OARLOCK_CHECK=1" PASS_REGULAR_EXPRESSION "^7 10 15 22\n$")

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page IN LISTS pages)
  extract_blocks(blocks ${page} .inc)
endforeach()
add_executable(manual_scenes scenes.cpp)
target_include_directories(manual_scenes PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(manual_scenes PRIVATE
  oarlock_conformance_suite oarlock_test_support ${CMAKE_DL_LIBS})
add_dependencies(manual_scenes fake_cambricon fake_cuda12 fake_sophgo)
set_target_properties(readme_program manual_scenes PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

oarlock_fakes_path(path cambricon cuda12 sophgo)
set(environment LD_LIBRARY_PATH=${path} OARLOCK_FAKE=strict=1 OARLOCK_CHECK=1 ${pocl})
if(OARLOCK_NVRTC)
  list(APPEND environment OARLOCK_NVRTC_LIBRARY=${OARLOCK_NVRTC})
endif()
foreach(block IN LISTS blocks)
  add_test(NAME manual_${block} COMMAND manual_scenes ${block})
  set_tests_properties(manual_${block} PROPERTIES
    TIMEOUT 120 SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}")
endforeach()
