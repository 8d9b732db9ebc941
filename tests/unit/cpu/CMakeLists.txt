find_package(nlohmann_json REQUIRED)
oarlock_add_test(cpu_test
  SOURCES allocation_test.cpp bound_pool_test.cpp cgroup_test.cpp openmp_test.cpp placement_test.cpp
    recordings_test.cpp scratch_test.cpp thread_pool_test.cpp topology_test.cpp
  LIBRARIES oarlock_cpu nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
