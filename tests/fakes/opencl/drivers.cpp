// Makes PoCL behave as other drivers do. README.md lists them.
#include <algorithm>
#include <map>
#include <set>
#include <thread>

#include "fakes/opencl/call.hpp"

namespace fake::opencl {
namespace {

constexpr int platform_name = 0x902, driver_version = 0x102d, device_extensions = 0x1030;
constexpr int pci_bus_info = 0x410f, nvidia_warp_size = 0x4003, amd_wavefront_width = 0x4043;
constexpr int memory_size = 0x1102, memory_parent = 0x1107, memory_offset = 0x1108;
constexpr int kernel_group_size = 0x11b0;
constexpr int copy_overlap = -8, invalid_group_size = -54;
constexpr std::size_t small_group = 32;

struct Driver {
  const char *platform, *version, *extensions = "";
  bool crashes_on_rectangles = false, sees_overlaps = false, finishes_early = false;
  bool one_thread = false;
};

/// Null for the real one.
const Driver* chosen_driver() {
  constexpr const char* pocl = "Portable Computing Language";
  static const auto& all = *new std::map<std::string, Driver>{
      {"pocl6", {.platform = pocl, .version = "6.0", .crashes_on_rectangles = true}},
      {"pocl7", {pocl, "7.1"}},
      {"rusticl22",
       {.platform = "rusticl", .version = "22.3.6", .sees_overlaps = true, .finishes_early = true}},
      {"rusticl23",
       {.platform = "rusticl", .version = "23.0.4", .sees_overlaps = true, .finishes_early = true}},
      {"rusticl25", {.platform = "rusticl", .version = "25.0.7", .sees_overlaps = true}},
      {"oclgrind", {.platform = "Oclgrind", .version = "Oclgrind 21.10", .one_thread = true}},
      {"nvidia", {"NVIDIA CUDA", "580.65", "cl_nv_device_attribute_query cl_khr_pci_bus_info"}},
      {"amd", {"AMD Accelerated Parallel Processing", "3649.0", "cl_amd_device_attribute_query"}}};
  const std::string chip = setting_text("chip", "");
  return chip.empty() ? nullptr : &all.at(chip);
}

bool is(const Call& call, std::string_view name) { return call.name == name; }

Word ask_real(const char* name, std::initializer_list<Word> words) {
  Call call{name, real_function(name), {}};
  std::copy(words.begin(), words.end(), call.words);
  return call.forward_unchanged();
}

Word of_memory(Word memory, int what) {
  Word value = 0;
  ask_real("clGetMemObjectInfo", {memory, static_cast<Word>(what), 8, address_of(&value)});
  return value;
}

Word describe_device(const Call& call, const Driver& driver) {
  const int what = as_int(call.words[1]);
  const auto lists = [&](const char* extension) {
    return std::strstr(driver.extensions, extension) != nullptr;
  };
  const std::uint32_t address[] = {1, 0x3b, 2, 5}, warp = 32, wavefront = 64;
  if (what == driver_version) return call.give_text(driver.version);
  if (what == pci_bus_info && lists("cl_khr_pci")) return call.give(address, sizeof address);
  if (what == nvidia_warp_size && lists("cl_nv_")) return call.give(&warp, sizeof warp);
  if (what == amd_wavefront_width && lists("cl_amd_")) return call.give(&wavefront, 4);
  if (what != device_extensions) return call.forward_unchanged();
  char own[4096] = {};
  ask_real(call.name, {call.words[0], call.words[1], sizeof own - 1, address_of(own)});
  return call.give_text(std::string(own) + " " + driver.extensions);
}

Word copy_rectangle(const Call& call, const Driver& driver) {
  const Word* w = call.words;
  const Word from = w[1], to = w[2], from_pitch = w[6], to_pitch = w[8];
  const Word from_start = *as<Word>(w[3]), to_start = *as<Word>(w[4]);
  const Word row_bytes = as<Word>(w[5])[0], rows = as<Word>(w[5])[1];
  const Word from_parent = of_memory(from, memory_parent), to_parent = of_memory(to, memory_parent);
  if (driver.crashes_on_rectangles && (from_parent != 0 || to_parent != 0)) {
    refuse(codes().failed, "this PoCL crashes on a rectangular copy with a sub-buffer");
  }
  if (driver.sees_overlaps && from_parent != 0 && from_parent == to_parent &&
      from_pitch != to_pitch) {
    const Word first = of_memory(from, memory_offset), second = of_memory(to, memory_offset);
    const Word reach = std::max(of_memory(from, memory_size), of_memory(to, memory_size));
    if (std::max(first, second) - std::min(first, second) <= reach) decline(copy_overlap);
  }
  Word status = 0;  // by rows, since the PoCL below may be one that crashes
  for (Word row = 0; row < rows && as_int(status) == 0; ++row) {
    status = ask_real("clEnqueueCopyBuffer",
                      {w[0], from, to, from_start + row * from_pitch, to_start + row * to_pitch,
                       row_bytes, w[10], w[11], row + 1 == rows ? w[12] : 0});
  }
  return status;
}

void watch_for_early_finish(const Call& call) {
  static auto& flushed = *new std::set<Word>;
  const Word queue = call.words[0];
  if (is(call, "clFlush")) flushed.insert(queue);
  if (std::string_view(call.name).starts_with("clEnqueue")) flushed.erase(queue);
  if (is(call, "clFinish") && flushed.contains(queue)) {
    violation("this rusticl's clFinish does not wait for what was flushed");
  }
}

Word forward_alone(const Call& call) {
  static int running = 0;
  const bool runs_work = is(call, "clFlush") || is(call, "clFinish") || is(call, "clWaitForEvents");
  if (running != 0) violation("Oclgrind is called while it runs work on another thread");
  if (!runs_work) return call.forward_unchanged();
  ++running;
  unlocked([] { std::this_thread::sleep_for(std::chrono::microseconds(200)); });  // it is slow
  const Word result = call.forward_unchanged();
  --running;
  return result;
}

void limit_groups(const Call& call) {
  const Word* sizes = as<Word>(call.words[5]);
  std::size_t threads = 1;
  for (int axis = 0; sizes != nullptr && axis < as_int(call.words[2]); ++axis) {
    threads *= sizes[axis];
  }
  if (threads > small_group) decline(invalid_group_size);
}

/// Refuses a transfer that spans 2 GiB. With `mode=ends`, a long one moves only its last bytes.
Call limit_transfer(Call call) {
  Word* w = call.words;
  const auto limit = [](Word bytes) {
    if (bytes >= 2 * gib) refuse(codes().failed, "a transfer spans %ju bytes", bytes);
  };
  const auto shorten = [&](int size_at, std::initializer_list<int> starts_at) {
    limit(w[size_at]);
    if (w[size_at] < mib || setting_text("mode", "") != "ends") return;
    for (const int at : starts_at) w[at] += w[size_at] - 64;
    w[size_at] = 64;
  };
  if (is(call, "clEnqueueReadBuffer") || is(call, "clEnqueueWriteBuffer")) shorten(4, {3, 5});
  if (is(call, "clEnqueueCopyBuffer")) shorten(5, {3, 4});
  if (is(call, "clEnqueueFillBuffer")) shorten(5, {4});
  if (std::string_view(call.name).ends_with("BufferRect")) {
    limit((as<Word>(w[5])[1] - 1) * std::max(w[6], w[8]) + as<Word>(w[5])[0]);
  }
  return call;
}

}  // namespace

Word Call::forward() const {
  const Call call = limit_transfer(*this);
  if (setting_text("mode", "") == "small_groups") {
    if (is(call, "clEnqueueNDRangeKernel")) limit_groups(call);
    if (is(call, "clGetKernelWorkGroupInfo") && as_int(words[2]) == kernel_group_size) {
      *as<std::size_t>(words[4]) = small_group;
      return 0;
    }
  }
  const Driver* driver = chosen_driver();
  if (driver == nullptr) return call.forward_unchanged();
  if (driver->finishes_early) watch_for_early_finish(call);
  if (is(call, "clGetPlatformInfo") && as_int(words[1]) == platform_name) {
    return give_text(driver->platform);
  }
  if (is(call, "clGetDeviceInfo")) return describe_device(call, *driver);
  if (is(call, "clEnqueueCopyBufferRect")) return copy_rectangle(call, *driver);
  return driver->one_thread ? forward_alone(call) : call.forward_unchanged();
}

}  // namespace fake::opencl
