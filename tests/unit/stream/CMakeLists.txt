# device/ declares two functions that memory/ and diagnostics/ define, so those are linked whole.
oarlock_add_test(stream_test
  SOURCES completion_test.cpp fifo_test.cpp manual_vendor.cpp wait_test.cpp
    $<TARGET_OBJECTS:oarlock_memory_objects> $<TARGET_OBJECTS:oarlock_diagnostics_objects>
  LIBRARIES oarlock_ops oarlock_collectives)
