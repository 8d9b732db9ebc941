if(NOT TARGET example_common)
  return()
endif()

add_executable(example_llama
  cache.cpp checkpoint.cpp device_kernels.cpp host_kernels.cpp main.cpp model.cpp prompts.cpp
  server.cpp)
target_link_libraries(example_llama PRIVATE example_common)
# The host's kernels rely on inlining and on vectors, in every build type.
set_source_files_properties(host_kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS "-O2;-g1;-fopenmp-simd;-ffp-contract=fast;-fno-trapping-math;-Wno-psabi")
