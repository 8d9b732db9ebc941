oarlock_add_layer(order USES base SOURCES
  bytes.cpp clock.cpp history.cpp history_of_ranges.cpp memory_map.cpp moment.cpp ranges.cpp
  sheet.cpp)
