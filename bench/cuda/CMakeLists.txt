oarlock_add_benchmark(cuda_bench SOURCES cuda_bench.cpp LIBRARIES oarlock ${CMAKE_DL_LIBS})
target_include_directories(cuda_bench PRIVATE ${PROJECT_SOURCE_DIR}/backends ${PROJECT_SOURCE_DIR}/src)
