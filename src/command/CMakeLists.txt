oarlock_add_layer(command USES cpu memory SOURCES
  entry.cpp sink.cpp work.cpp)
