oarlock_find_headers(OARLOCK_JSON_INCLUDE_DIR nlohmann/json.hpp json)

add_subdirectory(replay)

add_executable(oarlock_cli
  arguments.cpp
  bench.cpp
  bench_ranks.cpp
  check.cpp
  cpu_command.cpp
  cpu_drawing.cpp
  demo/activation.cpp
  demo/demo.cpp
  demo/network.cpp
  demo/pipeline.cpp
  info.cpp
  json.cpp
  main.cpp
  output.cpp
  parser.cpp
  progress.cpp
  races_command.cpp
  replay_command.cpp
  replay_origin.cpp
  text.cpp)
target_link_libraries(oarlock_cli PRIVATE oarlock::oarlock oarlock_conformance_suite oarlock_replay)
set_target_properties(oarlock_cli PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(oarlock_cli SYSTEM PRIVATE ${OARLOCK_JSON_INCLUDE_DIR})

# nlohmann/json is slow to compile, and needs no speed here.
set_source_files_properties(json.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(oarlock_cli PROPERTIES OUTPUT_NAME oarlock INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS oarlock_cli)
