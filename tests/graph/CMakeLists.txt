find_package(nlohmann_json REQUIRED)
oarlock_add_test(graph_test SOURCES allocation_test.cpp diagnostics_test.cpp graph_test.cpp
  planning_test.cpp LIBRARIES oarlock::oarlock nlohmann_json::nlohmann_json)
