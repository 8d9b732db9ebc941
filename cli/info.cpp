#include <algorithm>
#include <array>

#include <oarlock/oarlock.hpp>

#include "command.hpp"
#include "text.hpp"

namespace oarlock::cli {
namespace {

/// One device's facts, gathered as table rows and as JSON at once.
struct Facts {
  Table table;
  Json json = Json::object();

  void add_row(const std::string& label, const std::vector<std::string>& items) {
    if (!items.empty()) table.add({label, join(items)});
  }
};

void add_identity(Facts& facts, Device device) {
  const DeviceInfo& info = device.info();
  facts.json = Json::object({{"id", device.id()},
                             {"backend", device.backend()},
                             {"index", device.index()},
                             {"name", info.name},
                             {"vendor", info.vendor},
                             {"architecture", info.architecture},
                             {"uuid", info.uuid},
                             {"memory_bytes", info.memory_bytes},
                             {"compute_units", info.compute_units},
                             {"simulated", info.simulated},
                             {"warp_size", info.warp_size},
                             {"numa_node", info.numa_node},
                             {"shared_bytes_per_group", info.shared_bytes_per_group},
                             {"pci_address", info.pci_address}});
  std::vector<std::string> hardware{info.vendor, info.architecture};
  if (info.compute_units) hardware.push_back(counted(*info.compute_units, "compute unit"));
  if (info.memory_bytes != 0) hardware.push_back(format_bytes(info.memory_bytes));
  if (info.simulated) hardware.emplace_back("simulated");
  std::erase(hardware, "");
  facts.add_row("hardware", hardware);
  if (!info.uuid.empty()) facts.add_row("uuid", {info.uuid});

  std::vector<std::string> groups, place;
  if (info.warp_size) groups.push_back("warps of " + counted(*info.warp_size, "thread"));
  if (info.shared_bytes_per_group) {
    groups.push_back(format_bytes(*info.shared_bytes_per_group) + " of shared memory");
  }
  facts.add_row("groups", groups);
  if (!info.pci_address.empty()) place.push_back("PCI " + info.pci_address);
  if (info.numa_node) place.push_back("NUMA node " + std::to_string(*info.numa_node));
  facts.add_row("place", place);
}

void add_versions(Facts& facts, Device device) {
  std::vector<std::string> shown;
  const auto note = [&](const std::string& label, std::optional<Version> version) {
    if (version) shown.push_back(label + " " + to_string(*version));
    return version ? Json(to_string(*version)) : Json();
  };
  const DeviceInfo& info = device.info();
  facts.json.set("compute_capability", note("compute capability", info.compute_capability));
  facts.json.set("driver_version", note("driver", info.driver_version));
  facts.json.set("runtime_version", note("runtime", info.runtime_version));
  Json libraries = Json::object();
  for (const std::string& library : device.libraries()) {
    const auto version = device.library_version(library);
    if (version) libraries.set(library, note(library, version));
  }
  facts.json.set("libraries", libraries);
  facts.add_row("versions", shown);
}

void add_features(Facts& facts, Device device) {
  Json json = Json::object();
  std::map<Support, std::vector<std::string>> names;
  for (const Feature feature : features()) {
    const Support support = device.supports(feature);
    json.set(to_string(feature), to_string(support));
    names[support].emplace_back(to_string(feature));
  }
  facts.json.set("features", json);
  facts.add_row("native", names[Support::native]);
  facts.add_row("emulated", names[Support::emulated]);
  facts.add_row("lacks", names[Support::none]);
}

void add_gemm(Facts& facts, Device device) {
  using enum oarlock::DataType;
  constexpr std::array<DataType, 3> usual[] = {
      {f32, f32, f32}, {f64, f64, f64}, {bf16, bf16, bf16}, {f32, bf16, bf16}, {f32, f32, bf16},
      {f16, f16, f16}, {f32, f16, f16}, {f32, f32, f16},    {i32, i8, i8}};
  Json json = Json::array();
  std::vector<std::pair<std::string, std::vector<std::string>>> providers;
  for (const auto& [c, a, b] : usual) {
    const Support support = gemm_support(device, c, a, b);
    if (support == Support::none) continue;
    std::string provider = gemm_provider(device, c, a, b);
    json.add(Json::object({{"c", to_string(c)},
                           {"a", to_string(a)},
                           {"b", to_string(b)},
                           {"support", to_string(support)},
                           {"provider", provider}}));
    if (support == Support::emulated) provider += ", widening";
    auto found = std::ranges::find(providers, provider, &decltype(providers)::value_type::first);
    if (found == providers.end()) found = providers.insert(found, {provider, {}});
    std::string types(to_string(a));
    if (b != a) types.append(" by ").append(to_string(b));
    if (c != a) types.append(" to ").append(to_string(c));
    found->second.push_back(types);
  }
  facts.json.set("gemm", json);
  for (const auto& [provider, types] : providers) {
    facts.table.add({"gemm", join(types) + ": " + provider});
  }
}

Report run_info(const Arguments& /*arguments*/) {
  std::vector<std::string> selected;
  for (const Device device : selected_devices()) selected.emplace_back(device.id());

  std::string text = "oarlock " + to_string(version()) + "\n\n";
  Json device_list = Json::array();
  for (const Device device : devices()) {
    Facts facts;
    add_identity(facts, device);
    add_versions(facts, device);
    add_features(facts, device);
    add_gemm(facts, device);
    device_list.add(facts.json);
    const auto rank = std::ranges::find(selected, device.id());
    const char* remark = rank == selected.end()     ? "  (not selected)"
                         : rank == selected.begin() ? "  (default)"
                                                    : "";
    text += std::string(device.id()) + "  " + device.info().name + remark + "\n" +
            facts.table.text() + "\n";
  }

  Table table;
  Json backend_list = Json::array();
  for (const BackendStatus& status : backends()) {
    backend_list.add(Json::object({{"name", status.name},
                                   {"device_count", status.device_count},
                                   {"library", status.library},
                                   {"problem", status.problem}}));
    table.add({status.name,
               status.device_count == 0 ? "absent" : counted(status.device_count, "device"),
               status.problem.empty() ? status.library : status.problem});
  }
  return {text + "Backends\n" + table.text(), Json::object({{"version", to_string(version())},
                                                            {"devices", device_list},
                                                            {"selected", selected},
                                                            {"backends", backend_list}})};
}

}  // namespace

Command info_command() {
  return {{"info", "List the devices, and say why each absent backend is absent", {}}, run_info};
}

}  // namespace oarlock::cli
