oarlock_add_layer(stream USES diagnostics SOURCES
  announcements.cpp remote_event.cpp remote_watcher.cpp
  at_exit.cpp awaited_work.cpp callbacks.cpp completion.cpp deadlock_check.cpp event.cpp failures.cpp
  fifo.cpp foreign_queue.cpp hold_up.cpp host_wait.cpp live_stream.cpp markers.cpp retirement.cpp
  hidden_faults.cpp seeded_scheduler.cpp staged_uploads.cpp
  stream.cpp stream_wait.cpp whole_device.cpp)
