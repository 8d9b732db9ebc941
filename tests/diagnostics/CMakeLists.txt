find_package(nlohmann_json REQUIRED)
oarlock_add_test(diagnostics_test SOURCES race_oracle_test.cpp race_test.cpp trace_test.cpp
  race_parts_test.cpp framework_test.cpp
  LIBRARIES oarlock::oarlock nlohmann_json::nlohmann_json)
oarlock_add_test(race_heap_test SOURCES race_heap_test.cpp LIBRARIES oarlock::oarlock)
