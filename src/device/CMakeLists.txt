oarlock_add_layer(device USES order driver SOURCES
  device.cpp device_state.cpp progress.cpp reaper.cpp reset.cpp selection.cpp session.cpp
  stranded.cpp vendor_event.cpp workers.cpp)
