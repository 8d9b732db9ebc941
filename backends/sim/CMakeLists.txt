oarlock_add_layer(sim_backend SOURCES device.cpp graphs.cpp memory.cpp multiply.cpp options.cpp public.cpp
  queues.cpp region.cpp roster.cpp scheduler.cpp table.cpp work.cpp USES base)
# Unoptimised, it would dominate every test that multiplies.
set_source_files_properties(multiply.cpp PROPERTIES COMPILE_OPTIONS -O2)
# An object of its own, so that unit tests link without the runtime.
set_source_files_properties(public.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
