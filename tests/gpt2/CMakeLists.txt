if(NOT TARGET example_gpt2)
  return()
endif()

# The one check that also runs under the sanitizers.
add_test(NAME gpt2_devices_agree COMMAND sh -c [[
  cpu=$("$0" --random-weights --device cpu) &&
  sim=$(OARLOCK_CHECK=1 OARLOCK_SIM=seed=1 "$0" --random-weights --device sim:0) &&
  test "$cpu" = "$sim"]] $<TARGET_FILE:example_gpt2>)

if(OARLOCK_BUILD_PYTHON)
  oarlock_fakes_path(path cuda12)
  add_test(NAME gpt2 COMMAND ${Python_EXECUTABLE} -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(gpt2 PROPERTIES TIMEOUT 300 COST 50 RESOURCE_LOCK pocl_cache ENVIRONMENT
    "GPT2=$<TARGET_FILE:example_gpt2>;FAKE_CUDA=${path};NVRTC=$<$<BOOL:${OARLOCK_NVRTC}>:${OARLOCK_NVRTC}>;${pocl}")
endif()
