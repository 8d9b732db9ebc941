oarlock_add_layer(device USES order driver SOURCES
  device.cpp device_state.cpp progress.cpp reaper.cpp reset.cpp selection.cpp session.cpp
  endings.cpp stranded.cpp vendor_event.cpp workers.cpp)
