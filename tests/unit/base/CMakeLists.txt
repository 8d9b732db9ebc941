oarlock_add_test(base_test SOURCES error_test.cpp function_test.cpp half_test.cpp locks_test.cpp
  settings_test.cpp LIBRARIES oarlock_base)
