oarlock_add_layer(ops USES stream SOURCES
  adopt_buffer.cpp allocate.cpp context.cpp copy.cpp fill.cpp gemm.cpp gemm_operand.cpp
  gemm_support.cpp host_access.cpp host_memory.cpp launch.cpp program.cpp staging.cpp submit.cpp
  lending.cpp share_buffer.cpp share_event.cpp transfer.cpp copy_pieces.cpp host_kernel.cpp
  reserve.cpp)
add_subdirectory(collectives)
