#pragma once

#include <optional>
#include <string>

namespace oarlock::driver {

/// A vendor's "domain:bus:device.function" as Linux writes it, or nothing if it is malformed.
std::string canonical_pci_address(const std::string& text);

/// The NUMA node that Linux gives for the device at a canonical address.
std::optional<int> numa_node_at(const std::string& pci_address, const std::string& root = "");

}  // namespace oarlock::driver
