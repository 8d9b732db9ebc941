oarlock_add_layer(ascend_backend USES backend_common SOURCES access.cpp aclnn.cpp backend.cpp
  clear.cpp collectives.cpp contexts.cpp device.cpp gemm.cpp graphs.cpp runtime.cpp)
