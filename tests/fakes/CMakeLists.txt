# Each vendor is compiled once. Its libraries and generations are links of those objects, which
# differ in the symbols that they export and in the constant from generation.c.

add_library(oarlock_fakes SHARED engine/calls.cpp engine/collectives.cpp engine/control.cpp
  engine/gemm.cpp engine/graph.cpp engine/machine.cpp engine/memory.cpp engine/numbers.cpp
  engine/queue.cpp engine/settings.cpp)
target_include_directories(oarlock_fakes PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(oarlock_fakes INTERFACE OARLOCK_FAKES_DIR="${OARLOCK_FAKES_DIR}")
target_link_libraries(oarlock_fakes PRIVATE Threads::Threads)
target_link_options(oarlock_fakes PRIVATE LINKER:-z,nodelete)
set_target_properties(oarlock_fakes PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${OARLOCK_FAKES_DIR}
  UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(engine/numbers.cpp PROPERTIES COMPILE_OPTIONS -O2)

include(CheckLinkerFlag)
check_linker_flag(C -fuse-ld=bfd OARLOCK_HAS_BFD)

function(fake_objects name)
  add_library(fake_${name}_objects OBJECT ${ARGN})
  target_link_libraries(fake_${name}_objects PRIVATE oarlock_fakes)
  set_target_properties(fake_${name}_objects PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# Links `file`, which is also its soname, into `folder`. EXPORTS are patterns, WITHOUT are whole
# names, ALSO_AS are symbolic links, and UNDER is a path inside the folder. VERSIONS, in place of
# EXPORTS, exports everything and satisfies programs that ask for those symbol versions.
function(fake_library folder file objects generation)
  cmake_parse_arguments(PARSE_ARGV 4 fake "" "UNDER" "EXPORTS;WITHOUT;ALSO_AS;VERSIONS")
  if(NOT TARGET fake_generation_${generation})
    add_library(fake_generation_${generation} OBJECT ${PROJECT_SOURCE_DIR}/tests/fakes/generation.c)
    target_compile_definitions(fake_generation_${generation} PRIVATE FAKE_GENERATION=${generation})
    set_target_properties(fake_generation_${generation} PROPERTIES UNITY_BUILD OFF)
  endif()
  if(NOT TARGET fake_${folder})
    add_custom_target(fake_${folder})
  endif()

  set(target fake_${folder}_${file})
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  # mold lets a global pattern win over a local name, and would export what WITHOUT lists.
  list(LENGTH fake_WITHOUT fake_needs_bfd)
  list(APPEND fake_WITHOUT *)
  set(exports "{ global: ${fake_EXPORTS}; local: ${fake_WITHOUT}; };")
  if(fake_VERSIONS)
    list(JOIN fake_VERSIONS " {}; " exports)
    string(APPEND exports " {};")
  endif()
  file(CONFIGURE OUTPUT ${script} CONTENT "${exports}\n")
  add_library(${target} SHARED $<TARGET_OBJECTS:fake_${objects}_objects>
    $<TARGET_OBJECTS:fake_generation_${generation}>)
  target_link_libraries(${target} PRIVATE oarlock_fakes ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:-Bsymbolic-functions
    LINKER:-z,nodelete)
  if(fake_needs_bfd AND OARLOCK_HAS_BFD)
    target_link_options(${target} PRIVATE -fuse-ld=bfd)
  endif()
  set(directory ${OARLOCK_FAKES_DIR}/${folder}/${fake_UNDER})
  set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
    LIBRARY_OUTPUT_DIRECTORY ${directory} LINK_DEPENDS ${script} LINKER_LANGUAGE CXX)
  add_dependencies(fake_${folder} ${target})
  file(MAKE_DIRECTORY ${directory})
  foreach(link IN LISTS fake_ALSO_AS)
    file(CREATE_LINK ${file} ${directory}/${link} SYMBOLIC)
  endforeach()
endfunction()

oarlock_add_subfolders(.)

oarlock_add_test(fakes_test SOURCES fakes_test.cpp faults_test.cpp graphs_test.cpp
  products_test.cpp serving_test.cpp LIBRARIES ${CMAKE_DL_LIBS})
oarlock_use_fakes(fakes_test ascend ascend7 ascend8 ascend85 cambricon cambricon4 cambricon60 cuda
  cuda11 cuda12 cuda128 kunlun kunlun4 nccl_old opencl sophgo sophgo_old xpuml_old)
