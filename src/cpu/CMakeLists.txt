oarlock_add_layer(cpu USES base SOURCES
  placement.cpp
  pool/crew.cpp pool/runners.cpp pool/scratch.cpp pool/thread_pool.cpp pool/waiting.cpp
  topology/arm.cpp topology/caches.cpp topology/cgroup.cpp topology/cpuinfo.cpp
  topology/features.cpp topology/folder.cpp topology/kinds.cpp topology/memory.cpp
  topology/processors.cpp topology/topology.cpp topology/x86.cpp)
