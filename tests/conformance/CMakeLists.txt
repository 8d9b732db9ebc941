# The suite also ships in `oarlock check`, so this folder is built without BUILD_TESTING too.

add_library(oarlock_conformance_suite OBJECT
  adoption.cpp
  bad_input.cpp
  buffers.cpp
  callbacks.cpp
  collectives.cpp
  contexts.cpp
  copies.cpp
  devices.cpp
  events.cpp
  failures.cpp
  fills.cpp
  gemm.cpp
  gemm_batches.cpp
  gemm_types.cpp
  harness.cpp
  pools.cpp
  products.cpp
  programs.cpp
  reuse.cpp
  streams.cpp
  tasks.cpp
  threads.cpp
  tools.cpp)
target_link_libraries(oarlock_conformance_suite PUBLIC oarlock::oarlock Threads::Threads)
target_include_directories(oarlock_conformance_suite INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_compile_options(oarlock_conformance_suite PRIVATE -O0)

if(NOT COMMAND oarlock_add_conformance)
  return()
endif()

add_executable(oarlock_conformance main.cpp)
target_link_libraries(oarlock_conformance PRIVATE oarlock_conformance_suite)
set_target_properties(oarlock_conformance PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

oarlock_add_conformance(cpu DEVICE cpu)

function(add_sim_conformance name settings)
  oarlock_add_conformance(${name} DEVICE sim:0 ENVIRONMENT OARLOCK_SIM=devices=2,${settings} ${ARGN})
endfunction()

string(JOIN + optional fp16 bf16 fp64 int8 matrix_fp16 matrix_int8 pointers streams async_copy fill
  event_timing stream_priority virtual_memory pinned_memory programs gemm collectives)
add_sim_conformance(sim "")
foreach(seed 1 2 3)
  add_sim_conformance(sim_seed_${seed} seed=${seed})
endforeach()
add_sim_conformance(sim_bare without=${optional})
add_sim_conformance(sim_bare_seeded seed=4,without=${optional})
# Emulated operations between native ones on a queue.
add_sim_conformance(sim_queues_only seed=5,without=async_copy+fill+event_timing+pinned_memory)
# The suite has no race, and neither tool may change what it sees.
add_sim_conformance(sim_checked seed=6 OARLOCK_CHECK=1)
add_sim_conformance(sim_traced seed=7 OARLOCK_TRACE=${CMAKE_CURRENT_BINARY_DIR}/trace.json)
