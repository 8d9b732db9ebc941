oarlock_add_test(pci_test SOURCES pci_test.cpp ${PROJECT_SOURCE_DIR}/src/driver/pci.cpp
  LIBRARIES oarlock_base)
