add_subdirectory(gemm/kernels)
oarlock_add_layer(cpu_backend USES base cpu cpu_kernels SOURCES memory.cpp table.cpp
  gemm/blocking.cpp gemm/cblas.cpp gemm/dots.cpp gemm/entries.cpp gemm/library.cpp gemm/method.cpp
  gemm/onednn.cpp gemm/onednn_matmul.cpp gemm/processor.cpp gemm/scratch.cpp gemm/sharing.cpp)
