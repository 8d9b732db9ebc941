oarlock_add_layer(command USES cpu memory SOURCES
  sink.cpp work.cpp)
