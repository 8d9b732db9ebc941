oarlock_add_layer(collectives USES ops SOURCES
  call.cpp engine.cpp launcher.cpp local.cpp local_moves.cpp making.cpp mpi.cpp mpi_engine.cpp
  mpi_link.cpp mpi_pairs.cpp mpi_peers.cpp mpi_rounds.cpp native.cpp native_compare.cpp
  native_start.cpp native_team.cpp operations.cpp reduce.cpp seating.cpp)
target_include_directories(oarlock_collectives_objects PRIVATE ${PROJECT_SOURCE_DIR}/plugins)
set_target_properties(oarlock_collectives_objects PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
# GCC vectorises these loops only at -O3.
set_source_files_properties(reduce.cpp PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
