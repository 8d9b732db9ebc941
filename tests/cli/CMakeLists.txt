if(NOT OARLOCK_BUILD_CLI)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
oarlock_add_test(cli_test SOURCES ${sources})
target_compile_definitions(cli_test PRIVATE OARLOCK_COMMAND="$<TARGET_FILE:oarlock_cli>"
  OARLOCK_VERSION="${PROJECT_VERSION}")
set_target_properties(cli_test PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(cli_test PRIVATE ${PROJECT_SOURCE_DIR}/include)

add_library(chatty_plugin MODULE chatty_plugin.c)
target_include_directories(chatty_plugin PRIVATE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/examples/plugin)
target_compile_definitions(cli_test PRIVATE CHATTY_PLUGIN="$<TARGET_FILE:chatty_plugin>")
add_dependencies(cli_test oarlock_cli chatty_plugin)
