oarlock_add_layer(stream USES diagnostics SOURCES
  callbacks.cpp completion.cpp deadlock_check.cpp event.cpp failures.cpp fifo.cpp foreign_queue.cpp
  host_wait.cpp live_stream.cpp markers.cpp retirement.cpp seeded_scheduler.cpp staged_uploads.cpp
  stream.cpp stream_wait.cpp whole_device.cpp hidden_faults.cpp)
