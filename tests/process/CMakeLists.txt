oarlock_add_test(process_test
  SOURCES exit_test.cpp fault_test.cpp fork_test.cpp harness_test.cpp log_test.cpp settings_test.cpp
    sim_test.cpp startup_test.cpp threads_test.cpp ../conformance/expected_skips.cpp
  LIBRARIES oarlock_conformance_suite)
