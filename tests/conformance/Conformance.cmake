# Adds the test conformance_<name>: the suite on DEVICE, with ENVIRONMENT, once DEPENDS are built.
# It also fails if the library logs an error, or a fake vendor library a violation.
#
# The promises that skip must be exactly those in skips/<name>.txt, one on each line. SKIPS names
# other files there to use instead.
function(oarlock_add_conformance name)
  cmake_parse_arguments(PARSE_ARGV 1 run "" "DEVICE" "ENVIRONMENT;DEPENDS;SKIPS")
  if(NOT run_SKIPS)
    set(run_SKIPS ${name})
  endif()
  list(TRANSFORM run_SKIPS REPLACE ".+" "--skips=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/skips/\\0.txt")
  add_test(NAME conformance_${name} COMMAND oarlock_conformance ${run_DEVICE} ${run_SKIPS})
  set_tests_properties(conformance_${name} PROPERTIES TIMEOUT 300 ENVIRONMENT "${run_ENVIRONMENT}"
    FAIL_REGULAR_EXPRESSION "oarlock: error: ;: violation in ")
  add_custom_target(conformance_${name} ALL)
  add_dependencies(conformance_${name} oarlock_conformance ${run_DEPENDS})
endfunction()
