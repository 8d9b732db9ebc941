oarlock_add_layer(base SOURCES
  affinity.cpp dynamic_library.cpp error.cpp exit.cpp feature.cpp format.cpp interrupt.cpp log.cpp
  openmp.cpp packages.cpp process.cpp reserve.cpp settings.cpp signals.cpp sizes.cpp text.cpp
  thread.cpp version.cpp)
set_source_files_properties(format.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS
  "OARLOCK_VERSION=${PROJECT_VERSION_MAJOR},${PROJECT_VERSION_MINOR},${PROJECT_VERSION_PATCH}")
