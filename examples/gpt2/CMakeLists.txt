if(NOT TARGET example_common)
  return()
endif()

add_executable(example_gpt2 checkpoint.cpp device_kernels.cpp host_kernels.cpp main.cpp model.cpp)
target_link_libraries(example_gpt2 PRIVATE example_common)
target_compile_options(example_gpt2 PRIVATE -fopenmp-simd)
