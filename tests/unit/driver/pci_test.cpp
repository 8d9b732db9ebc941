#include "driver/pci.hpp"

#include <gtest/gtest.h>

#include "support/machine_tree.hpp"

namespace oarlock::driver {
namespace {

TEST(Pci, AnAddressIsWrittenAsLinuxWritesItOrDropped) {
  EXPECT_EQ(canonical_pci_address("00000000:3B:00.0"), "0000:3b:00.0");
  EXPECT_EQ(canonical_pci_address("10001:5:1f.7"), "10001:05:1f.7");
  for (const char* bad : {"", "N/A", "3b:00.0", "../../0:0:0.0"}) {
    EXPECT_EQ(canonical_pci_address(bad), "") << bad;
  }
}

TEST(Pci, TheNodeIsWhatLinuxSaysAndMinusOneIsUnknown) {
  const test::Tree machine;
  machine.put("sys/bus/pci/devices/0000:3b:00.0/numa_node", "3");
  machine.put("sys/bus/pci/devices/0000:3c:00.0/numa_node", "-1");
  EXPECT_EQ(numa_node_at("0000:3b:00.0", machine.root()), 3);
  EXPECT_EQ(numa_node_at("0000:3c:00.0", machine.root()), std::nullopt);
  EXPECT_EQ(numa_node_at("0000:3d:00.0", machine.root()), std::nullopt);
}

}  // namespace
}  // namespace oarlock::driver
