#include "bindings.hpp"

namespace oarlock::python {
namespace {

nb::object fields_of(const std::optional<Version>& version) {
  if (!version) return nb::none();
  return nb::make_tuple(version->major, version->minor, version->patch);
}

void bind_device(nb::module_& module) {
  bind_handle<Device>(module, "Device")
      .def_static(
          "named", [](std::string_view id) { return Device(id); }, unlocked)
      .def("id", &Device::id)
      .def("info",
           [](const Device& device) {
             const DeviceInfo& info = *without_lock([&] { return &device.info(); });
             return nb::make_tuple(
                 info.name, info.vendor, info.architecture, info.uuid, info.memory_bytes,
                 info.compute_units, fields_of(info.compute_capability),
                 fields_of(info.driver_version), fields_of(info.runtime_version), info.simulated,
                 info.warp_size, info.numa_node, info.shared_bytes_per_group, info.pci_address);
           })
      .def(
          "supports",
          [](const Device& device, int feature) {
            return to_string(device.supports(static_cast<Feature>(feature)));
          },
          unlocked)
      .def("libraries", &Device::libraries, unlocked)
      .def("library_version",
           [](const Device& device, std::string_view library) {
             return fields_of(without_lock([&] { return device.library_version(library); }));
           })
      .def("can_access", &Device::can_access, unlocked)
      .def("memory",
           [](const Device& device) {
             const MemoryInfo info = without_lock([&] { return device.memory(); });
             return nb::make_tuple(info.total_bytes, info.available_bytes, info.driver_total_bytes,
                                   info.driver_free_bytes, info.reserved_bytes,
                                   info.max_allocation_bytes, info.granularity_bytes,
                                   info.page_bytes);
           })
      .def("set_memory_limit", &Device::set_memory_limit, nb::arg().none(), unlocked)
      .def("set_memory_reserve", &Device::set_memory_reserve, unlocked)
      .def(
          "pool",
          [](const Device& device, int kind) { return device.pool(static_cast<MemoryKind>(kind)); },
          unlocked)
      .def("pools", &Device::pools, unlocked)
      .def("set_pool", &Device::set_pool, unlocked)
      .def(
          "native_context",
          [](const Device& device) { return address_of(device.native_context()); }, unlocked)
      .def("synchronize", synchronize<Device>, nb::arg().none())
      .def("reset", &Device::reset, unlocked);
  nb::class_<DeviceGuard>(module, "DeviceGuard").def(nb::init<Device>(), unlocked);
}

void bind_simulator(nb::module_& module) {
  module.def(
      "add_device",
      [](std::uint64_t bytes, std::optional<std::uint64_t> seed, const std::vector<int>& without) {
        sim::DeviceOptions options{.memory_bytes = bytes, .seed = seed};
        for (const int feature : without) options.without.push_back(static_cast<Feature>(feature));
        return sim::add_device(std::move(options));
      },
      nb::arg(), nb::arg().none(), nb::arg(), unlocked);
  module.def(
      "inject_fault",
      [](Device device, int code, std::uint64_t after) {
        sim::inject_fault(device, static_cast<ErrorCode>(code), after);
      },
      unlocked);
}

}  // namespace

void bind_devices(nb::module_& module) {
  bind_device(module);
  bind_simulator(module);
  nb::list names;
  for (const Feature feature : features()) names.append(to_string(feature));
  module.attr("features") = names;
  module.def("backends", [] {
    nb::list all;
    for (const BackendStatus& one : without_lock(backends)) {
      all.append(nb::make_tuple(one.name, one.device_count, one.library, one.problem));
    }
    return all;
  });
  module.def(
      "devices",
      [](std::optional<std::string_view> backend) {
        return backend ? devices(*backend) : devices();
      },
      nb::arg().none(), unlocked);
  module.def("selected_devices", selected_devices, unlocked);
  module.def("default_device", default_device, unlocked);
  module.def("current_device", current_device, unlocked);
  module.def("set_current_device", set_current_device, unlocked);
  module.def("load_plugin", [](nb::handle file) {
    const std::filesystem::path path = nb::cast<nb::bytes>(file).c_str();
    without_lock([&] { load_plugin(path); });
  });
  module.def(
      "shutdown", [] { oarlock::shutdown(); }, unlocked);
}

}  // namespace oarlock::python
