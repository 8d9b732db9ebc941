oarlock_add_layer(ops SOURCES context.cpp gemm.cpp gemm_operand.cpp gemm_support.cpp launch.cpp
  program.cpp USES runtime)
add_subdirectory(collectives)
