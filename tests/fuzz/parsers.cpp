// libFuzzer's entry for every parser that we wrote. `./dev fuzz` builds it with their sources
// alone.
//
// An input's first byte picks the parser. A parser may throw oarlock::Error, with a short message;
// anything else that it throws, any sanitizer report, and any slow input is a finding.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

#include <oarlock/cpu.hpp>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "device/selection.hpp"
#include "driver/built_in.hpp"
#include "memory/pool/settings.hpp"
#include "replay/trace.hpp"
#include "sim/options.hpp"
#include "ticket/format.hpp"

namespace oarlock {

/// One backend of four devices, for device lists to name.
std::vector<const OarlockBackend*> driver::built_in_backends(const OarlockHost* /*host*/) {
  static constexpr std::array<const char*, 2> aliases{"gpu", nullptr};
  static const OarlockBackend table = [] {
    const auto succeed = [](auto...) -> OarlockStatus { return OARLOCK_OK; };
    OarlockBackend card{};
    card.struct_size = sizeof card;
    card.name = "card";
    card.aliases = aliases.data();
    card.selection_variable = "FLAGS_selected_cards";
    card.count_devices = [](std::int32_t /*named*/, std::int32_t* count) -> OarlockStatus {
      *count = 4;
      return OARLOCK_OK;
    };
    card.describe_device = succeed;
    card.open_device = succeed;
    card.allocate = succeed;
    card.deallocate = [](auto...) {};
    card.write = succeed;
    card.read = succeed;
    return card;
  }();
  return {&table};
}

namespace fuzz {
namespace {

namespace fs = std::filesystem;

void expect(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", promise);
  std::abort();
}

/// Sets a variable for its lifetime. putenv, because setenv keeps every value for ever.
class Variable {
 public:
  Variable(const char* name, std::string_view value) : name_(name), entry_(name) {
    ::putenv(entry_.append("=").append(value).data());
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { ::unsetenv(name_); }

 private:
  const char* name_;
  std::string entry_;
};

/// A file for its lifetime, under the folder that the fuzzer runs in.
class File {
 public:
  File(const fs::path& name, std::string_view text) : path(root / name) {
    fs::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << text;
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { ::unlink(path.c_str()); }

  static constexpr const char* root = "scratch";
  const fs::path path;
};

void size(std::string_view text) {
  const std::uint64_t bytes = parse_bytes(text);
  expect(parse_bytes(std::to_string(bytes)) == bytes, "a size reads back");
  expect(format_bytes(bytes).size() < 12, "a size prints briefly");
}

void device(std::string_view text) {
  const Device named(text);
  expect(Device(named.id()) == named, "a device's id names it");
}

void list_in(const char* name, std::string_view text) {
  const Variable variable(name, text);
  expect(detail::read_selection().size() <= 4, "no device is selected twice");
}
void device_list(std::string_view text) { list_in("OARLOCK_DEVICES", text); }
void index_list(std::string_view text) { list_in("FLAGS_selected_cards", text); }

void memory_in(const char* name, std::string_view text) {
  constexpr std::uint64_t total = UINT64_MAX - 1;
  const Variable variable(name, text);
  const auto limit = detail::MemorySettings::read(total).limit_bytes;
  expect(!text.ends_with('%') || text.find('\0') != text.npos || limit <= total,
         "a share is at most the whole");
}
void pool(std::string_view text) { memory_in("OARLOCK_POOL", text); }
void memory_limit(std::string_view text) { memory_in("OARLOCK_MEMORY_LIMIT", text); }

void paddle_flags(std::string_view text) {
  const Variable fraction("FLAGS_fraction_of_gpu_memory_to_use", text.substr(0, text.find(';')));
  const Variable limit("FLAGS_gpu_memory_limit_mb", text.substr(text.find(';') + 1));
  const PoolOptions pool = detail::MemorySettings::read(UINT64_MAX).default_pool(UINT64_MAX);
  expect(pool.growth_bytes <= UINT64_MAX - pool.initial_bytes, "the first two blocks fit");
}

void simulator(std::string_view text) {
  const backend::sim::Setting setting = backend::sim::parse_setting(text);
  expect(setting.devices <= 1024 && setting.options.memory_bytes > 0, "sim's limits hold");
}

void on_or_off(std::string_view text) { base::parse_switch(text); }

void trace(std::string_view text) {
  const File file("trace.csv", text);
  replay::TraceReader reader(file.path);
  const bool completed = reader.origin().format != replay::Origin{}.format;
  std::set<std::string> live;
  for (replay::Row row; reader.next(row);) {
    const bool paired = row.allocates ? live.insert(row.id).second : live.erase(row.id) == 1;
    expect(paired || !completed, "another library's recording has an allocation for each free");
    expect(!row.id.empty() && (row.bytes || !row.allocates), "a row is whole");
  }
}

/// The input is files of a machine, each a \f, a byte that picks its name, and its text.
void machine(std::string_view text) {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all;
    const auto add = [&](const std::string& folder, std::string_view files) {
      for (const std::string_view file : base::split(files, " ")) {
        all.push_back(folder + std::string(file));
      }
    };
    const std::string cpus = "sys/devices/system/cpu/";
    add("proc/", "cpuinfo meminfo mounts self/cgroup self/mountinfo self/cpuset self/status");
    add(cpus, "present online");
    for (const char* cpu : {"cpu0/", "cpu1/"}) {
      add(cpus + cpu, "online cpu_capacity regs/identification/midr_el1 acpi_cppc/nominal_freq");
      add(cpus + cpu + "topology/",
          "physical_package_id core_id core_siblings cluster_cpus_list thread_siblings_list");
      add(cpus + cpu + "cpufreq/", "cpuinfo_max_freq cpuinfo_min_freq base_frequency related_cpus");
      add(cpus + cpu + "cache/index0/", "level type size shared_cpu_list shared_cpu_map");
    }
    add("sys/devices/", "system/node/has_cpu system/node/node0/cpulist system/node/node1/cpumap");
    add("sys/devices/", "cpu_core/cpus cpu_atom/cpus soc0/machine");
    add("sys/fs/cgroup/",
        "cgroup.procs cpu.max cpuset.cpus.effective memory.max a/cpu.max cpu/cpu.cfs_quota_us "
        "cpu/cpu.cfs_period_us memory/memory.limit_in_bytes");
    return all;
  }();
  std::vector<std::unique_ptr<File>> files;
  for (const std::string_view part : base::split(text, "\f")) {
    const std::size_t index = static_cast<unsigned char>(part[0] - 'A') % names.size();
    files.push_back(std::make_unique<File>(names[index], part.substr(1)));
  }
  fs::create_directories(fs::path(File::root) / "proc");
  const cpu::Topology topology = cpu::Topology::read(File::root);
  expect(std::ranges::any_of(topology.cpus, &cpu::Cpu::allowed), "some processor is allowed");
  expect(!topology.kinds.empty() && topology.core_count() > 0, "there is a kind and a core");
  const auto mode = static_cast<cpu::PowerMode>(text.size() % 6);
  expect(cpu::place(topology, mode).threads > 0, "a placement has a thread");
}

// The text as it is, and then over the start of a good ticket with its checksum mended, as a peer
// that knows the format could send it. Also as the outcome of an event.
void ticket(std::string_view text) {
  using detail::TicketFields;
  detail::OutcomeMessage outcome;
  std::memcpy(&outcome, text.data(), std::min(text.size(), sizeof outcome));
  const auto failure = outcome.read(text.size(), 1);
  expect(!failure || to_string(failure->code()) != "unknown", "an outcome's code is known");
  expect(failure || text.starts_with("done"), "only an outcome is taken for success");

  TicketFields forged{.kind = TicketFields::Kind::buffer, .descriptor_count = 1};
  forged.mapped_bytes = forged.alignment = 4096;
  std::memcpy(static_cast<void*>(&forged), text.data(), std::min(text.size(), sizeof forged));
  forged.seal();
  for (const auto bytes : {std::as_bytes(std::span(text)),
                           std::span<const std::byte>(std::as_bytes(std::span(&forged, 1)))}) {
    try {
      const TicketFields fields = TicketFields::read(bytes);
      expect(fields.descriptor_count - 1U < fields.files.size(), "a ticket has descriptors");
      expect(fields.kind == TicketFields::Kind::event || fields.bytes <= fields.mapped_bytes,
             "a buffer lies in its memory");
      expect(fields.label.view().size() <= 64, "a text stays in its field");
    } catch (const Error& error) {
      expect(error.code() == ErrorCode::invalid_argument, "a bad ticket is an invalid argument");
    }
  }
}

// The first byte of an input, as in tests/fuzz/seeds.txt, counts from '0'.
constexpr std::array parsers{size,  device,       device_list,  index_list,
                             pool,  memory_limit, simulator,    on_or_off,
                             trace, machine,      paddle_flags, ticket};

}  // namespace
}  // namespace fuzz
}  // namespace oarlock

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace oarlock;
  if (size == 0) return 0;
  const std::string_view text(reinterpret_cast<const char*>(data) + 1, size - 1);
  try {
    fuzz::parsers[static_cast<std::uint8_t>(data[0] - '0') % fuzz::parsers.size()](text);
  } catch (const Error& error) {
    const std::size_t length = std::string_view(error.what()).size();
    fuzz::expect(length > 10 && length < 4096, "a refusal explains itself briefly");
  }
  return 0;
}
