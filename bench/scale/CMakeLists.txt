oarlock_add_benchmark(scale_bench SOURCES scale_bench.cpp scenes.cpp LIBRARIES oarlock)
