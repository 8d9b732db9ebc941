oarlock_add_layer(command USES cpu memory SOURCES
  declared_views.cpp sink.cpp slabs.cpp work.cpp)
