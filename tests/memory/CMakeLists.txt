oarlock_add_test(memory_test
  SOURCES backlog_test.cpp device_limits_test.cpp pool_test.cpp reservation_test.cpp reuse_test.cpp
    settings_test.cpp
  LIBRARIES oarlock)

if(OARLOCK_BUILD_CLI)
  oarlock_add_test(replay_test SOURCES replay_command_test.cpp trace_test.cpp waste_test.cpp
    recordings_test.cpp LIBRARIES oarlock_replay)
  target_compile_definitions(replay_test PRIVATE OARLOCK_COMMAND="$<TARGET_FILE:oarlock_cli>"
    OARLOCK_EXAMPLE_TRACES="${PROJECT_SOURCE_DIR}/examples/traces")
  add_dependencies(replay_test oarlock_cli)
endif()
