oarlock_add_layer(capi USES ops SOURCES
  boundary.cpp communicators.cpp contexts.cpp cpu.cpp devices.cpp diagnostics.cpp memory.cpp
  programs.cpp reservations.cpp streams.cpp)
