oarlock_add_layer(cambricon_backend USES backend_common SOURCES
  backend.cpp collectives.cpp device.cpp gemm.cpp graphs.cpp libraries.cpp product.cpp
  proven_forms.cpp runtime.cpp sharing.cpp)
