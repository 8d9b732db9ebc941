if(OARLOCK_BUILD_CLI)
  oarlock_add_benchmark(graph_bench SOURCES graph_bench.cpp LIBRARIES oarlock_replay)
  target_compile_definitions(graph_bench PRIVATE
    OARLOCK_EXAMPLE_TRACES="${PROJECT_SOURCE_DIR}/examples/traces")
endif()
