#include "driver/pci.hpp"

#include <cstdio>

#include "base/format.hpp"

namespace oarlock::driver {

std::string canonical_pci_address(const std::string& text) {
  unsigned domain = 0, bus = 0, device = 0, function = 0;
  if (std::sscanf(text.c_str(), "%8x:%2x:%2x.%2x", &domain, &bus, &device, &function) != 4) {
    return "";
  }
  return base::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, device, function);
}

std::optional<int> numa_node_at(const std::string& pci_address, const std::string& root) {
  if (pci_address.empty()) return std::nullopt;
  const std::string path = base::format("{}/sys/bus/pci/devices/{}/numa_node", root, pci_address);
  int node = -1;
  if (std::FILE* file = std::fopen(path.c_str(), "re")) {
    if (std::fscanf(file, "%9d", &node) != 1) node = -1;
    std::fclose(file);
  }
  return node >= 0 ? std::optional(node) : std::nullopt;
}

}  // namespace oarlock::driver
