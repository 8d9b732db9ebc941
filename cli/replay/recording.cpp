#include "replay/recording.hpp"

#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "replay/sheet.hpp"

namespace oarlock::replay {
namespace {

/// Pairs each free with an allocation.
class Completion {
 public:
  Completion(Recording recording, const Input& input)
      : origin{.device = recording.device,
               .peak_reserved_bytes = recording.peak_reserved_bytes,
               .failures = recording.failures,
               .largest_failure_bytes = recording.largest_failure_bytes},
        input_(&input),
        may_have_gaps_(recording.may_have_gaps) {
    for (; !recording.events.empty(); recording.events.pop_front()) {
      const RecordedEvent& event = recording.events.front();
      event.allocates ? allocate(event) : free(event);
    }
    for (const RecordedEvent& block : recording.held_at_end) {
      const auto last = last_.find(block.address);
      if (last == last_.end()) {
        add_earlier(block);
        last_[block.address] = events.front();
      } else if (!last->second.allocates) {
        ++origin.gaps;
        allocate({block.address, block.bytes, block.stream, events.back().place, true});
      }
    }
    // What the allocator counted beyond all that was there throughout.
    if (const std::uint64_t counted = recording.peak_in_use_bytes.value_or(0);
        counted > peak_bytes) {
      std::uint64_t unused = 0;
      while (last_.contains(unused)) ++unused;
      add_earlier({unused, counted - peak_bytes});
    }
  }

  std::deque<RecordedEvent> events;
  Origin origin;
  std::uint64_t peak_bytes = 0;

 private:
  void allocate(const RecordedEvent& event) {
    RecordedEvent& last = last_[event.address];
    if (last.allocates) {
      note_gap(event, "this address is already allocated, on " + input_->label(last.place) +
                          ", and has not been freed");
      free({.address = event.address, .place = event.place});
    }
    events.push_back(last = event);
    live_bytes_ = sum(live_bytes_, event);
    peak_bytes = std::max(peak_bytes, live_bytes_);
  }

  void free(RecordedEvent event) {
    const auto [last, unseen] = last_.try_emplace(event.address, event);
    if (unseen) {
      add_earlier(event);
    } else if (!last->second.allocates) {
      note_gap(event, "double free: this address was already freed on " +
                          input_->label(last->second.place));
      allocate({event.address, event.bytes, event.stream, event.place, true});
    }
    RecordedEvent& held = last_[event.address];
    live_bytes_ -= held.bytes;
    held.allocates = false;
    held.place = event.place;
    events.push_back(held);
  }

  void add_earlier(const RecordedEvent& block) {
    events.push_front({block.address, block.bytes, block.stream, 0, true});
    peak_bytes = sum(peak_bytes, block);
    live_bytes_ += block.bytes;
    origin.earlier_bytes += block.bytes;
  }

  void note_gap(const RecordedEvent& event, const std::string& cause) {
    if (!may_have_gaps_) input_->fail(event.place, cause + "; are these two logs in one file?");
    ++origin.gaps;
  }

  [[nodiscard]] std::uint64_t sum(std::uint64_t bytes, const RecordedEvent& event) const {
    if (event.bytes > UINT64_MAX - bytes) {
      input_->fail(event.place, "the sizes add up to over 16 EiB, so the file is damaged");
    }
    return bytes + event.bytes;
  }

  const Input* input_;
  bool may_have_gaps_;
  std::unordered_map<std::uint64_t, RecordedEvent> last_;  // by address
  std::uint64_t live_bytes_ = 0;
};

/// "cuda:1" also answers to "1", "gpu:1" and "cuda".
bool answers_to(const std::string& device, const std::string& name) {
  const std::size_t colon = device.find(':');
  if (name == device || colon == std::string::npos) return name == device;
  const std::string index = device.substr(colon + 1);
  return name == index || name == "gpu:" + index || name == device.substr(0, colon);
}

}  // namespace

void Recording::add_failure(std::uint64_t bytes) {
  ++failures;
  largest_failure_bytes = std::max(largest_failure_bytes, bytes);
}

std::deque<RecordedEvent> choose_and_complete(std::vector<Recording> recordings,
                                              const std::string& wanted, const Input& input,
                                              Origin& origin) {
  std::vector<std::string> devices;
  std::optional<Completion> best;
  const auto merit = [](const Completion& one) {
    return std::tuple(one.origin.device != "cpu", one.peak_bytes);
  };
  for (Recording& recording : recordings) {
    if (recording.events.empty()) continue;
    if (!recording.device.empty()) devices.push_back(recording.device);
    if (!wanted.empty() && !answers_to(recording.device, lowered(wanted))) continue;
    Completion candidate(std::move(recording), input);
    if (!best || merit(candidate) > merit(*best)) best = std::move(candidate);
  }
  if (!best) {
    std::string list;
    for (const std::string& device : devices) list += (list.empty() ? "" : ", ") + device;
    input.fail(0, "--recorded-device: there are no events of " + in_quotes(wanted) + "; " +
                      (list.empty() ? "the file names no device, so leave the option out"
                                    : "the file has " + list));
  }
  best->origin.format = origin.format;
  best->origin.devices = std::move(devices);
  origin = best->origin;
  return std::move(best->events);
}

}  // namespace oarlock::replay
