if(NOT TARGET example_llama)
  return()
endif()

# The one check that also runs under the sanitizers.
add_test(NAME llama_swapping COMMAND sh -c [[
  run() {
    printf 'one\nthe second prompt\nthird\n' |
      "$0" --random-weights --precision full --prompts /dev/stdin "$@"
  }
  ample=$(run --device cpu --no-graphs) && tight=$(run --device cpu --cache-pages 5) &&
  export OARLOCK_CHECK=1 OARLOCK_SIM=seed=1 && sim=$(run --device sim:0 --cache-pages 5) &&
  test "$ample" = "$tight" && test "$ample" = "$sim"]] $<TARGET_FILE:example_llama>)

if(OARLOCK_BUILD_PYTHON)
  oarlock_fakes_path(path cuda12)
  add_test(NAME llama COMMAND ${Python_EXECUTABLE} -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(llama PROPERTIES TIMEOUT 300 COST 10 RESOURCE_LOCK pocl_cache ENVIRONMENT
    "LLAMA=$<TARGET_FILE:example_llama>;FAKE_CUDA=${path};NVRTC=$<$<BOOL:${OARLOCK_NVRTC}>:${OARLOCK_NVRTC}>;OPENBLAS_NUM_THREADS=1;${pocl}")
endif()
