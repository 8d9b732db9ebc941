oarlock_add_layer(order USES base SOURCES
  bytes.cpp clock.cpp history.cpp memory_map.cpp moment.cpp)
