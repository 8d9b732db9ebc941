// From text and settings to devices.
#include "device/selection.hpp"

#include <algorithm>
#include <climits>

#include <oarlock/device.hpp>

#include "base/log.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "device/device_state.hpp"
#include "device/internal.hpp"
#include "driver/registry.hpp"

namespace oarlock {
namespace detail {
namespace {

void append_devices(driver::Backend& backend, bool named, std::vector<Device>& list) {
  const int count = backend.status(named).device_count;
  for (int index = 0; index < count; ++index) {
    try {
      list.push_back(Internal::wrap(DeviceState::get(backend, index)));
    } catch (const Error& error) {  // one broken device must not hide the others
      base::log(LogLevel::warning, "{}", error.what());
    }
  }
}

std::string ids_of(const std::vector<Device>& list) {
  std::vector<std::string> ids;
  ids.reserve(list.size());
  for (const Device device : list) ids.emplace_back(device.id());
  return ids.empty() ? "none" : base::join(ids);
}

[[noreturn]] void throw_malformed_id(std::string_view text) {
  base::fail(ErrorCode::invalid_argument,
             "{} is not a device; write BACKEND or BACKEND:INDEX. The devices are {}",
             base::quoted(text), ids_of(devices()));
}

driver::Backend& backend_named(std::string_view name, std::string_view whole_text) {
  name = base::unquote(name);
  if (driver::Backend* backend = driver::find_backend(name)) return *backend;
  if (!driver::is_backend_name(base::lower(name))) throw_malformed_id(whole_text);
  std::vector<std::string> names;
  for (const driver::Backend* backend : driver::all_backends()) names.push_back(backend->name());
  base::fail(ErrorCode::not_found,
             "{} names no backend; the backends are {}, and the devices are {}",
             base::quoted(whole_text), base::join(names), ids_of(devices()));
}

std::optional<int> parse_index(std::string_view text) {
  const auto value = base::parse_unsigned(base::trim(text));
  if (!value || *value > INT_MAX) return std::nullopt;
  return static_cast<int>(*value);
}

DeviceState& device_with_id(std::string_view id) {
  const std::string_view text = base::unquote(id);
  const std::size_t colon = text.find(':');
  const auto index = colon == std::string_view::npos ? 0 : parse_index(text.substr(colon + 1));
  if (!index) throw_malformed_id(id);
  return DeviceState::get(backend_named(text.substr(0, colon), id), *index);
}

class Selection {
 public:
  // "cuda:0", "npu:0-3" or "sim".
  void add_item(std::string_view item) {
    const std::size_t colon = item.find(':');
    driver::Backend& backend = backend_named(item.substr(0, colon), item);
    if (colon != std::string_view::npos) return add_indices(backend, item.substr(colon + 1), item);
    const int count = std::max(backend.status(/*named=*/true).device_count, 1);
    for (int index = 0; index < count; ++index) add(backend, index, item);
  }

  // "2" or "0-3".
  void add_indices(driver::Backend& backend, std::string_view indices, std::string_view item) {
    const std::size_t dash = indices.find('-');
    const auto first = parse_index(indices.substr(0, dash));
    const auto last =
        dash == std::string_view::npos ? first : parse_index(indices.substr(dash + 1));
    if (!first || !last || *last < *first) {
      base::fail(ErrorCode::invalid_argument,
                 "{} has no index like 2 or rising range like 0-3; separate items with commas. "
                 "The {} devices are {}",
                 base::quoted(item), backend.name(), ids_of(devices(backend.name())));
    }
    for (int index = *first; index <= *last; ++index) add(backend, index, item);
  }

  std::vector<Device> chosen;

 private:
  void add(driver::Backend& backend, int index, std::string_view item) {
    DeviceState* device = nullptr;
    try {
      device = &DeviceState::get(backend, index);
    } catch (const Error& error) {
      base::fail(error.code(), "{}: {}", base::quoted(item), error.what());
    }
    if (std::ranges::find(chosen, Internal::wrap(*device)) != chosen.end()) {
      base::fail(ErrorCode::invalid_argument,
                 "{} selects {} a second time; name each once. The {} devices are {}",
                 base::quoted(item), device->id, backend.name(), ids_of(devices(backend.name())));
    }
    chosen.push_back(Internal::wrap(*device));
  }
};

}  // namespace

std::vector<Device> read_selection() {
  Selection selection;
  const auto read = [](const char* variable, auto add) {
    base::read_setting(variable, [&](std::string_view text) {
      for (const std::string_view item : base::split(text, ",")) add(item);
      return true;
    });
  };
  read("OARLOCK_DEVICES", [&](std::string_view item) { selection.add_item(item); });
  if (!selection.chosen.empty()) return selection.chosen;
  for (driver::Backend* backend : driver::all_backends()) {
    if (const char* variable = backend->table().selection_variable) {
      read(variable, [&](std::string_view item) { selection.add_indices(*backend, item, item); });
    }
  }
  return selection.chosen;
}

}  // namespace detail

Device::Device(std::string_view id) : state_(&detail::device_with_id(id)) {}

Device::Device(std::string_view backend, int index)
    : state_(&detail::DeviceState::get(detail::backend_named(backend, backend), index)) {}

std::vector<BackendStatus> backends() {
  std::vector<BackendStatus> statuses;
  for (driver::Backend* backend : driver::all_backends()) {
    statuses.push_back(backend->status(/*named=*/false));
  }
  return statuses;
}

std::vector<Device> devices() {
  std::vector<Device> all;
  for (driver::Backend* backend : driver::all_backends()) {
    detail::append_devices(*backend, /*named=*/false, all);
  }
  std::stable_sort(all.begin(), all.end(), [](Device left, Device right) {
    return detail::Internal::state(left).rank > detail::Internal::state(right).rank;
  });
  return all;
}

std::vector<Device> devices(std::string_view backend) {
  std::vector<Device> list;
  detail::append_devices(detail::backend_named(backend, backend), /*named=*/true, list);
  return list;
}

std::vector<Device> selected_devices() {
  static std::atomic<const std::vector<Device>*> selection{nullptr};
  if (selection == nullptr) {
    auto fresh = std::make_unique<const std::vector<Device>>(detail::read_selection());
    if (const std::vector<Device>* none = nullptr;
        selection.compare_exchange_strong(none, fresh.get())) {
      static_cast<void>(fresh.release());
    }
  }
  const std::vector<Device>& named = *selection;
  return named.empty() ? devices() : named;
}

Device default_device() { return selected_devices().at(0); }

}  // namespace oarlock
