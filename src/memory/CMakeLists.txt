oarlock_add_layer(memory USES arena ticket SOURCES
  host_pins.cpp scatter.cpp
  buffer.cpp claims.cpp location.cpp pool/allocate.cpp pool/api.cpp pool/backlog.cpp
  pool/device_memory.cpp pool/driver_source.cpp pool/lane.cpp pool/lanes.cpp pool/pool.cpp
  pool/raw.cpp pool/recorder.cpp pool/report.cpp pool/search.cpp pool/settings.cpp
  pool/reservation.cpp pool/reservation_departures.cpp pool/reservations.cpp reserved_claims.cpp
  pool/use_meter.cpp pool/waiting_line.cpp pool/shareables.cpp shared_memory.cpp)
