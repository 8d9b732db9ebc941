oarlock_add_layer(diagnostics USES command SOURCES
  collected_races.cpp race_checker.cpp switches.cpp trace.cpp trace_file.cpp trace_output.cpp)
