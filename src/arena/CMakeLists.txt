oarlock_add_layer(arena USES base SOURCES
  arena.cpp errand.cpp growth.cpp heap.cpp plan.cpp policy.cpp regions.cpp survey.cpp)
