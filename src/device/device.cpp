#include <oarlock/device.hpp>

#include "base/text.hpp"
#include "device/current_device.hpp"
#include "device/internal.hpp"
#include "driver/registry.hpp"

namespace oarlock {

using detail::Internal;

std::string_view Device::id() const { return state_->id; }
std::string_view Device::backend() const { return state_->backend.name(); }
int Device::index() const { return state_->index; }
const DeviceInfo& Device::info() const { return state_->info; }

bool Device::operator<(const Device& other) const {
  return std::pair(backend(), index()) < std::pair(other.backend(), other.index());
}

Support Device::supports(Feature feature) const {
  detail::DeviceState& device = *state_;
  const auto native_or = [](bool native, Support otherwise) {
    return native ? Support::native : otherwise;
  };
  switch (feature) {
    case Feature::async_copy:
    case Feature::event_timing:
      return native_or(device.host_memory || (device.has(Feature::streams) && device.has(feature)),
                       Support::emulated);
    case Feature::streams:
    case Feature::fill:
    case Feature::pinned_memory:
      return native_or(device.host_memory || device.has(feature), Support::emulated);
    case Feature::stream_priority:
      return native_or(device.has(Feature::streams) && device.has(feature), Support::none);
    case Feature::graphs:
      return native_or(device.has(Feature::streams) && device.has(feature), Support::emulated);
    case Feature::collectives:
      return native_or(device.has(feature), Support::emulated);
    case Feature::pointers:
      return native_or(device.host_memory || device.has(feature), Support::none);
    default:
      return native_or(device.has(feature), Support::none);
  }
}

std::optional<Version> Device::library_version(std::string_view library) const {
  return state_->backend.library_version(index(), base::lower(library));
}

std::vector<std::string> Device::libraries() const {
  std::vector<std::string> names;
  const char* const* name = state_->backend.table().libraries;
  while (name != nullptr && *name != nullptr) names.emplace_back(*name++);
  return names;
}

bool Device::can_access(Device peer) const { return state_->can_access(*peer.state_); }

void* Device::native_context() const {
  return state_->open()->driver.call_if_possible(&OarlockBackend::native_context);
}

void load_plugin(const std::filesystem::path& library) { driver::load_plugin_file(library); }

Device current_device() {
  detail::DeviceState* current = detail::current_device_slot();
  return current != nullptr ? Internal::wrap(*current) : default_device();
}

void set_current_device(Device device) { detail::current_device_slot() = &Internal::state(device); }

DeviceGuard::DeviceGuard(Device device) : session_(Internal::state(device).open()) {
  const auto entered = detail::EnteredDevice::enter(*session_);
  previous_ = entered.previous;
  vendor_previous_ = entered.vendor_previous;
}

DeviceGuard::~DeviceGuard() { detail::EnteredDevice{previous_, vendor_previous_}.leave(*session_); }

}  // namespace oarlock
