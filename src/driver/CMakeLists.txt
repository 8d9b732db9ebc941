oarlock_add_layer(driver SOURCES backend.cpp host.cpp open_device.cpp pci.cpp registry.cpp USES base)
