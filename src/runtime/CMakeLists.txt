include(pool/sources.cmake)
oarlock_add_layer(runtime USES base cpu arena order driver SOURCES ${pool_sources}
  adopted_buffer.cpp buffer.cpp claims.cpp copy.cpp device.cpp device_reset.cpp device_state.cpp
  event.cpp fill.cpp host_memory.cpp location.cpp operation.cpp reaper.cpp seeded_scheduler.cpp
  selection.cpp session.cpp staging.cpp stranded.cpp stream.cpp stream_completion.cpp
  stream_issue.cpp stream_life.cpp stream_order.cpp stream_wait.cpp submit.cpp task_frame.cpp
  transfer.cpp vendor_event.cpp work.cpp workers.cpp
  diagnostics/race_checker.cpp diagnostics/switches.cpp diagnostics/trace.cpp
  diagnostics/trace_file.cpp diagnostics/trace_output.cpp)
