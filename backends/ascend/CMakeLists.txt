oarlock_add_layer(ascend_backend SOURCES backend.cpp collectives.cpp contexts.cpp device.cpp gemm.cpp
  runtime.cpp USES backend_common)
