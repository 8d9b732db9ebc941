oarlock_add_layer(capi USES graph SOURCES
  boundary.cpp communicators.cpp contexts.cpp cpu.cpp devices.cpp diagnostics.cpp graphs.cpp
  memory.cpp programs.cpp reservations.cpp sharing.cpp streams.cpp)
