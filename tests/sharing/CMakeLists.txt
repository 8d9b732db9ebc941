oarlock_fakes_path(path cuda cambricon)
oarlock_add_test(sharing_test SOURCES processes_test.cpp ticket_test.cpp
  LIBRARIES oarlock_conformance_suite ${CMAKE_DL_LIBS}
  ENVIRONMENT LD_LIBRARY_PATH=${path})
oarlock_add_sanitizer_option(sharing_test TSAN die_after_fork=0)
oarlock_use_fakes(sharing_test cambricon cuda)
target_include_directories(sharing_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
