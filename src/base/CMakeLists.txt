oarlock_add_layer(base SOURCES
  dynamic_library.cpp error.cpp feature.cpp format.cpp interrupt.cpp log.cpp process.cpp
  affinity.cpp openmp.cpp settings.cpp sizes.cpp text.cpp thread.cpp version.cpp)
set_source_files_properties(format.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS
  "OARLOCK_VERSION=${PROJECT_VERSION_MAJOR},${PROJECT_VERSION_MINOR},${PROJECT_VERSION_PATCH}")
