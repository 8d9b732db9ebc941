add_executable(oarlock_conformance expected_skips.cpp main.cpp)
target_link_libraries(oarlock_conformance PRIVATE oarlock_conformance_suite)
set_target_properties(oarlock_conformance PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

oarlock_add_conformance(cpu DEVICE cpu)
oarlock_add_conformance(cpu_without_gemm DEVICE cpu ENVIRONMENT OARLOCK_CPU_LIBRARY=/nowhere
  SKIPS cpu_without_gemm cpu)

function(add_sim_conformance name settings)
  oarlock_add_conformance(${name} DEVICE sim:0 ENVIRONMENT OARLOCK_SIM=devices=2,${settings} ${ARGN})
endfunction()

string(JOIN + optional fp16 bf16 fp64 int8 matrix_fp16 matrix_int8 pointers streams async_copy fill
  event_timing stream_priority virtual_memory pinned_memory programs gemm collectives graphs
  shareable_memory)
add_sim_conformance(sim "")
foreach(seed 1 2 3)
  add_sim_conformance(sim_seed_${seed} seed=${seed} SKIPS sim)
endforeach()
add_sim_conformance(sim_bare without=${optional})
add_sim_conformance(sim_bare_seeded seed=4,without=${optional} SKIPS sim_bare)
# Emulated operations between native ones on a queue.
add_sim_conformance(sim_queues_only seed=5,without=async_copy+fill+event_timing+pinned_memory)
# The suite has no race, and neither tool may change what it sees.
add_sim_conformance(sim_checked seed=6 OARLOCK_CHECK=1 SKIPS sim)
add_sim_conformance(sim_traced seed=7 OARLOCK_TRACE=${CMAKE_CURRENT_BINARY_DIR}/trace.json
  SKIPS sim)
