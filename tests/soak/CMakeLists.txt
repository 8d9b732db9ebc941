# The campaigns of docs/debugging.md, in their quick form. `./dev soak` runs them for longer.

set(vendors cuda ascend cambricon kunlun sophgo)

add_executable(oarlock_soak faults.cpp harness.cpp host_faults.cpp host_memory.cpp main.cpp
  ordering.cpp player.cpp programs.cpp recorded_program.cpp)
target_link_libraries(oarlock_soak PRIVATE oarlock Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(oarlock_soak PRIVATE $<$<CONFIG:Release>:-O1>)
set_target_properties(oarlock_soak PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
oarlock_use_fakes(oarlock_soak ${vendors})
oarlock_fakes_path(path ${vendors})

function(add_campaign name environment)
  add_test(NAME soak_${name} COMMAND oarlock_soak ${ARGN})
  set_tests_properties(soak_${name} PROPERTIES TIMEOUT 300 COST 10 ENVIRONMENT "${environment}")
endfunction()

# Every call fails in turn in an optimised build, and a sample of them in a slower one.
set(stride $<IF:$<CONFIG:Release>,1,17>)

add_campaign(programs LD_LIBRARY_PATH=${path} programs 60 1 ${vendors})
foreach(backend sim ${vendors})
  add_campaign(faults_${backend} LD_LIBRARY_PATH=${path} faults ${backend} ${stride})
endforeach()
add_campaign(endings "" endings 24 1)
foreach(backend cpu sim cuda)
  add_campaign(new_${backend} LD_LIBRARY_PATH=${path} new ${backend} ${stride})
endforeach()

oarlock_add_test(dropped_stream_test SOURCES dropped_stream_test.cpp LIBRARIES oarlock)
