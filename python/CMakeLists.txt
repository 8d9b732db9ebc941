# The package is put together in the build tree, so PYTHONPATH=BUILD/python imports it.
set(package ${CMAKE_CURRENT_BINARY_DIR}/oarlock)

add_library(oarlock_torch_hooks MODULE EXCLUDE_FROM_ALL
  hooks/graph_pool.cpp hooks/torch_errors.cpp hooks/torch_graphs.cpp hooks/torch_hooks.cpp)
target_link_libraries(oarlock_torch_hooks PRIVATE oarlock::oarlock ${CMAKE_DL_LIBS})
set_target_properties(oarlock_torch_hooks PROPERTIES UNITY_BUILD ON
  LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)
if(NOT OARLOCK_BUILD_PYTHON)
  return()
endif()
set_target_properties(oarlock_torch_hooks PROPERTIES EXCLUDE_FROM_ALL OFF)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(oarlock_python NB_DOMAIN oarlock NB_SUPPRESS_WARNINGS
  core/cpu.cpp core/declared.cpp core/devices.cpp core/dlpack.cpp core/interpreter.cpp
  core/memory.cpp core/module.cpp core/operations.cpp core/packages.cpp core/parts.cpp
  core/exit_status.cpp core/graphs.cpp core/sharing.cpp core/streams.cpp)
target_link_libraries(oarlock_python PRIVATE oarlock::oarlock)
add_dependencies(oarlock_python oarlock_torch_hooks)
set_target_properties(oarlock_python PROPERTIES OUTPUT_NAME _core UNITY_BUILD ON
  UNITY_BUILD_BATCH_SIZE 0 LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)

file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} oarlock/*)
list(FILTER sources EXCLUDE REGEX __pycache__)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CMAKE_CURRENT_BINARY_DIR}/${source}
    SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${package}/include SYMBOLIC)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/liboarlock.so.0 ${package}/liboarlock.so.0
  SYMBOLIC)

if(SKBUILD)
  # A wheel holds no links, so the library's file takes its soname. Through the run path it finds
  # the oneDNN that the package depends on, which pip puts in the environment's lib folder.
  set_target_properties(oarlock PROPERTIES VERSION 0 INSTALL_RPATH $ORIGIN/../../../../lib)
  set_target_properties(oarlock_cli PROPERTIES INSTALL_RPATH $ORIGIN/..)
  install(TARGETS oarlock oarlock_python oarlock_torch_hooks oarlock_cli
    LIBRARY DESTINATION oarlock COMPONENT python NAMELINK_SKIP
    RUNTIME DESTINATION oarlock/bin COMPONENT python)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION oarlock COMPONENT python)
  if(ZLIB_LIBRARY MATCHES "/cmeel.prefix/")  # a build requirement, which is gone after the build
    file(REAL_PATH ${ZLIB_LIBRARY} zlib)
    install(FILES ${zlib} DESTINATION oarlock RENAME libz.so.1 COMPONENT python)
  endif()
  if(TARGET oarlock_mpi)
    install(TARGETS oarlock_mpi LIBRARY DESTINATION oarlock COMPONENT python)
  endif()
endif()
