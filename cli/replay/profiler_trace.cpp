// The trace that PyTorch's profiler exports.
#include <algorithm>
#include <cstdlib>
#include <map>
#include <unordered_map>

#include "replay/profiler_json.hpp"
#include "replay/recording.hpp"

namespace oarlock::replay {
namespace {

using ProfilerEvents = std::vector<ProfilerEvent>;

/// The types are those of c10::DeviceType.
std::string device_name(std::int64_t type, std::int64_t id) {
  if (type == 0) return "cpu";
  const std::map<std::int64_t, std::string> known{
      {1, "cuda"}, {6, "hip"}, {12, "xpu"}, {13, "mps"}, {20, "privateuseone"}};
  const auto found = known.find(type);
  return (found != known.end() ? found->second : "type" + std::to_string(type)) + ":" +
         std::to_string(id);
}

/// Clocks are coarse, so among events of one time the allocator's running total gives the order.
void sort_by_time(ProfilerEvents& events) {
  std::ranges::stable_sort(events, {}, &ProfilerEvent::time);
  for (auto next = events.begin() + 1; next < events.end(); ++next) {
    const auto before = std::prev(next)->total_allocated;
    const auto last = next + std::min<std::ptrdiff_t>(events.end() - next, 64);
    for (auto tied = next; before && tied != last && tied->time == next->time; ++tied) {
      std::int64_t after = 0;
      if (__builtin_add_overflow(*before, tied->bytes, &after) || tied->total_allocated != after) {
        continue;
      }
      std::rotate(next, tied, tied + 1);
      break;
    }
  }
}

/// For files that have no addresses: a free is taken to be of the latest allocation of its size.
class MadeUpAddresses {
 public:
  std::uint64_t of(std::int64_t bytes) {
    std::vector<std::uint64_t>& live = by_size_[std::abs(bytes)];
    if (bytes > 0) return live.emplace_back(++last_);
    if (live.empty()) return ++last_;
    const std::uint64_t address = live.back();
    live.pop_back();
    return address;
  }

 private:
  std::unordered_map<std::int64_t, std::vector<std::uint64_t>> by_size_;
  std::uint64_t last_ = 0;
};

void raise_to(std::optional<std::uint64_t>& peak, std::optional<std::int64_t> bytes) {
  if (bytes > 0) peak = std::max<std::uint64_t>(peak.value_or(0), *bytes);
}

Recording recording_of(std::string device, ProfilerEvents events) {
  Recording recording{.device = std::move(device), .may_have_gaps = true};
  for (const ProfilerEvent& event : events) {
    raise_to(recording.peak_in_use_bytes, event.total_allocated);
    raise_to(recording.peak_reserved_bytes, event.total_reserved);
    if (event.failed) recording.add_failure(std::abs(event.bytes));
  }
  std::erase_if(events,
                [](const ProfilerEvent& event) { return event.failed || event.bytes == 0; });
  if (events.empty()) return recording;
  sort_by_time(events);
  MadeUpAddresses made_up;
  for (const ProfilerEvent& event : events) {
    recording.events.push_back({.address = event.address ? *event.address : made_up.of(event.bytes),
                                .bytes = static_cast<std::uint64_t>(std::abs(event.bytes)),
                                .place = event.place,
                                .allocates = event.bytes > 0});
  }
  return recording;
}

}  // namespace

std::vector<Recording> read_profiler_trace(Input& input) {
  input.unit = "event";
  input.limit(std::uint64_t{4} << 30, "a profiler trace");
  std::map<std::pair<std::int64_t, std::int64_t>, ProfilerEvents> by_device;
  bool any = false;
  for_each_memory_event(input, [&](const ProfilerEvent& event) {
    by_device[{event.device_type, event.device_type == 0 ? 0 : event.device_id}].push_back(event);
    if (by_device.size() > 256) input.fail(event.place, "there are over 256 devices");
    any = any || (!event.failed && event.bytes != 0);
  });
  if (!any) {
    input.fail(0,
               "the JSON has no memory events; record a PyTorch profiler trace with "
               "profile_memory=True");
  }
  std::vector<Recording> recordings;
  recordings.reserve(by_device.size());
  for (auto& [device, events] : by_device) {
    recordings.push_back(recording_of(device_name(device.first, device.second), std::move(events)));
  }
  return recordings;
}

}  // namespace oarlock::replay
