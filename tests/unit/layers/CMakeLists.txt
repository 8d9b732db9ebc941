# The check of src/'s folders, on small trees of the layers `low` and `high`.
function(add_layers_test name file line expected)
  set(root ${CMAKE_CURRENT_BINARY_DIR}/${name})
  file(WRITE ${root}/high/fine.cpp "#include \"low/any.hpp\"\n#include <sys/mman.h>\n")
  file(WRITE ${root}/${file} "${line}\n")
  add_test(NAME layers_${name} COMMAND ${CMAKE_COMMAND} -DROOT=${root} "-DLAYERS=low;high"
    -P ${PROJECT_SOURCE_DIR}/cmake/CheckLayers.cmake)
  set_tests_properties(layers_${name} PROPERTIES PASS_REGULAR_EXPRESSION "Error.*${expected}"
    FAIL_REGULAR_EXPRESSION fine.cpp)
endfunction()

add_layers_test(upward low/bad.hpp "#include \"high/any.hpp\"" "low/bad.hpp includes")
add_layers_test(relative low/deep/bad.cpp "# include \"../../high/any.hpp\"" "bad.cpp includes")
add_layers_test(unlisted new/any.cpp "" "new/any.cpp is in no layer")
