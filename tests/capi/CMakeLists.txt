# Every function of the header that returns a status, for the test of null arguments.
set(header ${PROJECT_SOURCE_DIR}/include/oarlock/oarlock.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(READ ${header} text)
string(REGEX MATCHALL "OARLOCK_API OarlockStatus[ \n]+oarlock_[a-z_]+" functions "${text}")
list(TRANSFORM functions REPLACE ".*(oarlock_[a-z_]+)" "EACH(\\1)")
list(JOIN functions "\n" functions)
file(CONFIGURE OUTPUT status_functions.h CONTENT "${functions}\n")

oarlock_add_test(capi_test SOURCES boundary_test.cpp capabilities_test.cpp raw_pointers_test.cpp
  graphs_test.cpp lending_test.cpp parts_test.cpp reservations_test.cpp LIBRARIES oarlock::oarlock)
target_include_directories(capi_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
oarlock_use_fakes(capi_test cuda)
oarlock_fakes_path(path cuda)
set_tests_properties(capi_test PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${path})
