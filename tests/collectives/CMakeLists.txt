add_library(collectives_promises OBJECT promises.cpp)
target_link_libraries(collectives_promises PUBLIC oarlock oarlock_test_support GTest::gmock)
target_compile_options(collectives_promises PUBLIC ${oarlock_gtest_options})

# The add-on's own CMakeLists.txt is tested with the kunlun backend.
add_library(bkcl_addon MODULE ${PROJECT_SOURCE_DIR}/backends/kunlun/xdnn/bkcl_addon.cpp)
target_include_directories(bkcl_addon PRIVATE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/tests/fakes/kunlun/sdk)
target_link_libraries(bkcl_addon PRIVATE fake_kunlun_sdk_libbkcl.so)
set_target_properties(bkcl_addon PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(vendors cuda ascend cambricon kunlun)
set(overlays nccl_old hccl_old cncl_old)
oarlock_fakes_path(path ${vendors})
oarlock_add_test(collectives_test SOURCES local_test.cpp native_test.cpp
  LIBRARIES collectives_promises
  ENVIRONMENT LD_LIBRARY_PATH=${path} OARLOCK_FAKE=devices=3 GTEST_FILTER=-Old*
    OARLOCK_BKCL_LIBRARY=$<TARGET_FILE:bkcl_addon>)
oarlock_use_fakes(collectives_test ${vendors} ${overlays})
add_dependencies(collectives_test bkcl_addon)
add_test(NAME collectives_old_libraries COMMAND collectives_test --gtest_filter=OldLibraries.*)
set(old LD_LIBRARY_PATH=${path} OARLOCK_FAKE=strict=1
  OARLOCK_NCCL_LIBRARY=${OARLOCK_FAKES_DIR}/nccl_old/libnccl.so.2
  OARLOCK_HCCL_LIBRARY=${OARLOCK_FAKES_DIR}/hccl_old/libhccl.so
  OARLOCK_CNCL_LIBRARY=${OARLOCK_FAKES_DIR}/cncl_old/libcncl.so.1)
set_tests_properties(collectives_old_libraries PROPERTIES TIMEOUT 300 ENVIRONMENT "${old}")
add_test(NAME collectives_old_chips COMMAND collectives_test --gtest_filter=OldChips.*)
set(old LD_LIBRARY_PATH=${path} OARLOCK_FAKE=strict=1,mode=add_only
  OARLOCK_FAKE_ASCEND=chip=Ascend310P3 OARLOCK_BKCL_LIBRARY=$<TARGET_FILE:bkcl_addon>)
set_tests_properties(collectives_old_chips PROPERTIES TIMEOUT 60 ENVIRONMENT "${old}")

find_path(OARLOCK_NCCL_INCLUDE_DIR nccl.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(OARLOCK_NCCL_INCLUDE_DIR AND NOT CMAKE_CROSSCOMPILING)
  file(STRINGS ${OARLOCK_NCCL_INCLUDE_DIR}/nccl.h recent REGEX "int splitShare;")
  find_path(OARLOCK_CUDA_RUNTIME_INCLUDE_DIR cuda_bf16.h HINTS ENV CUDA_HOME /usr/local/cuda
    PATH_SUFFIXES include)
endif()
if(recent AND OARLOCK_CUDA_RUNTIME_INCLUDE_DIR)
  add_library(nccl_declarations_check OBJECT nccl_check.cpp)
  target_link_libraries(nccl_declarations_check PRIVATE oarlock_test_support)
  target_include_directories(nccl_declarations_check PRIVATE ${PROJECT_SOURCE_DIR}/backends)
  target_include_directories(nccl_declarations_check SYSTEM PRIVATE
    ${OARLOCK_NCCL_INCLUDE_DIR} ${OARLOCK_CUDA_RUNTIME_INCLUDE_DIR})
else()
  message(STATUS "No recent nccl.h: our declarations are not checked against it")
endif()

if(TARGET oarlock_mpi)
  find_package(MPI QUIET COMPONENTS C)
  execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE launcher ERROR_QUIET)
endif()
if(NOT launcher MATCHES "Open ?(MPI|RTE)")
  message(STATUS "No Open MPI: collectives are not tested across processes")
  return()
endif()

add_executable(collectives_mpi_rank mpi_rank.cpp)
target_link_libraries(collectives_mpi_rank PRIVATE collectives_promises GTest::gmock_main MPI::MPI_C)
oarlock_use_fakes(collectives_mpi_rank cuda)
target_compile_definitions(collectives_mpi_rank PRIVATE OMPI_SKIP_MPICXX)
set_target_properties(collectives_mpi_rank PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

oarlock_add_test(collectives_mpi_test SOURCES mpi_test.cpp
  ENVIRONMENT LD_LIBRARY_PATH=${OARLOCK_FAKES_DIR}/cuda)
set_tests_properties(collectives_mpi_test PROPERTIES PROCESSORS 2)
oarlock_add_sanitizer_option(collectives_mpi_test ASAN detect_leaks=0)
oarlock_add_sanitizer_option(collectives_mpi_test TSAN
  suppressions=${CMAKE_CURRENT_SOURCE_DIR}/open_mpi.supp)
add_dependencies(collectives_mpi_test collectives_mpi_rank)
target_compile_definitions(collectives_mpi_test PRIVATE MPIRUN="${MPIEXEC_EXECUTABLE}"
  MPI_RANK="$<TARGET_FILE:collectives_mpi_rank>")
if(OARLOCK_BUILD_CLI)
  target_compile_definitions(collectives_mpi_test PRIVATE
    OARLOCK_COMMAND="$<TARGET_FILE:oarlock_cli>")
endif()
if(OARLOCK_BUILD_EXAMPLES)
  target_compile_definitions(collectives_mpi_test PRIVATE
    EXAMPLE="$<TARGET_FILE:example_tensor_parallel>")
endif()
