oarlock_add_layer(cuda_backend USES base backend_common SOURCES
  collectives.cpp compiler.cpp device.cpp discovery.cpp driver.cpp gemm.cpp graphs.cpp handles.cpp
  image.cpp installation.cpp libraries.cpp memory.cpp program.cpp queues.cpp release_gate.cpp
  sharing.cpp table.cpp transfers.cpp virtual_memory.cpp waiting.cpp)
