oarlock_find_zlib(zlib)

# A library, because the memory tests and benchmarks replay traces too.
add_library(oarlock_replay STATIC csv.cpp lag.cpp lines.cpp plot.cpp replayer.cpp trace.cpp)
target_sources(oarlock_replay PRIVATE input.cpp profiler_json.cpp profiler_trace.cpp recording.cpp
  rmm_log.cpp sheet.cpp snapshot.cpp verdict.cpp)
target_link_libraries(oarlock_replay PUBLIC oarlock::oarlock PRIVATE ${zlib})
target_include_directories(oarlock_replay PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_include_directories(oarlock_replay SYSTEM PRIVATE ${OARLOCK_JSON_INCLUDE_DIR})
