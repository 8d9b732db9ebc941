oarlock_add_layer(diagnostics USES command SOURCES
  race_checker.cpp switches.cpp trace.cpp trace_file.cpp trace_output.cpp)
