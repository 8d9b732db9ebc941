# What every backend promises. `oarlock check` ships it, and tests/conformance runs it.

add_library(oarlock_conformance_suite OBJECT
  adoption.cpp
  bad_input.cpp
  buffers.cpp
  callbacks.cpp
  checker.cpp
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
  graphs.cpp
  harness.cpp
  parts.cpp
  pools.cpp
  products.cpp
  programs.cpp
  reservations.cpp
  reuse.cpp
  sharing.cpp
  streams.cpp
  tasks.cpp
  threads.cpp
  tools.cpp
  waits.cpp
  watchdog.cpp)
target_link_libraries(oarlock_conformance_suite PUBLIC oarlock::oarlock Threads::Threads)
target_include_directories(oarlock_conformance_suite INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(oarlock_conformance_suite PRIVATE -O0)
