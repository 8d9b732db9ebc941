// PyTorch's devices, streams and events, and the order that the script has put them in.
//
// Every operator has finished when its call returns. So what a GPU might still be working on is
// known only from the script's waits, which the clocks here follow.
#pragma once

#include <array>
#include <chrono>
#include <deque>
#include <mutex>
#include <numeric>
#include <optional>

#include <c10/core/Stream.h>

#include <oarlock/oarlock.hpp>

#include "script.hpp"

namespace oarlock::pytorch {

inline constexpr auto device_type = c10::DeviceType::PrivateUse1;

/// Guards the queues, the blocks and the reports. It is never held around a kernel or Python.
inline std::mutex& state_mutex = *new std::mutex;
using Lock = std::lock_guard<std::mutex>;

/// Set once, before any work.
struct Setup {
  std::vector<Device> devices;
  std::string type_name = "oarlock";  ///< What the script calls them.
  bool forked = false;
};
inline Setup& setup = *new Setup;

inline std::string device_name(c10::DeviceIndex index) {
  return setup.type_name + ":" + std::to_string(index);
}

/// For each queue, how many of its operators come before something.
class Clock {
 public:
  [[nodiscard]] std::uint64_t at(std::size_t queue) const {
    return queue < ticks_.size() ? ticks_[queue] : 0;
  }
  std::uint64_t advance(std::size_t queue) {
    if (queue >= ticks_.size()) ticks_.resize(queue + 1);
    return ++ticks_[queue];
  }
  void join(const Clock& other) {
    if (other.ticks_.size() > ticks_.size()) ticks_.resize(other.ticks_.size());
    for (std::size_t queue = 0; queue < other.ticks_.size(); ++queue) {
      ticks_[queue] = std::max(ticks_[queue], other.ticks_[queue]);
    }
  }
  [[nodiscard]] std::uint64_t total() const {
    return std::accumulate(ticks_.begin(), ticks_.end(), std::uint64_t{0});
  }
  [[nodiscard]] bool covers(const Clock& other) const {
    for (std::size_t queue = 0; queue < other.ticks_.size(); ++queue) {
      if (at(queue) < other.ticks_[queue]) return false;
    }
    return true;
  }

 private:
  std::vector<std::uint64_t> ticks_;
};

/// What the host has waited for.
inline Clock& host_clock = *new Clock;

/// Answers query() for work that the host has not waited for. True would count as a wait, and hide
/// the race of a script that ignores the answer. So, as on a busy GPU, the first answer for fresh
/// work is false.
class Poll {
 public:
  void restart() {
    began_ = std::chrono::steady_clock::now();
    asked_ = false;
  }
  bool ready(const Clock& work) {
    return !race_checking() || host_clock.covers(work) || std::exchange(asked_, true) ||
           std::chrono::steady_clock::now() - began_ > std::chrono::milliseconds(100);
  }

 private:
  std::chrono::steady_clock::time_point began_;
  bool asked_ = false;
};

/// The latest recording of one of PyTorch's events.
struct Mark {
  Event event;
  Clock clock;
  Poll poll;

  void synchronize() const {
    const Mark now = copy();
    without_python_lock([&] { now.event.synchronize(); });
    const Lock lock(state_mutex);
    host_clock.join(now.clock);
  }
  bool query() {
    if (const Lock lock(state_mutex); !poll.ready(clock)) return false;
    synchronize();
    return true;
  }
  [[nodiscard]] Mark copy() const {
    const Lock lock(state_mutex);
    return *this;
  }
};

/// One of PyTorch's streams.
struct Queue {
  const Stream stream;
  const c10::DeviceIndex device;
  const c10::StreamId id;
  const std::size_t number;  ///< Its place in every Clock.
  Clock clock{};
  Poll poll{};
  SourceLine made_at{};
  bool of_group = false;  ///< A process group's, which the script has no name for.

  [[nodiscard]] c10::Stream for_pytorch() const {
    return c10::Stream(c10::Stream::UNSAFE, c10::Device(device_type, device), id);
  }
  [[nodiscard]] std::string name() const {
    if (of_group) return "a process group's stream of " + device_name(device);
    return (id == 0 ? "the default stream" : "stream " + std::to_string(id)) + " of " +
           device_name(device);
  }

  [[nodiscard]] Mark record(bool timing = false) const {
    Mark mark{{}, now(), {}};
    mark.event = stream.record({.timing = timing});
    mark.poll.restart();
    return mark;
  }
  void wait(const Mark& mark) {
    stream.wait(mark.event);
    const Lock lock(state_mutex);
    clock.join(mark.clock);
  }
  void synchronize() const {
    const Clock awaited = now();
    without_python_lock([&] { stream.synchronize(); });
    const Lock lock(state_mutex);
    host_clock.join(awaited);
  }
  bool query() {
    if (const Lock lock(state_mutex); !poll.ready(clock)) return false;
    synchronize();
    return true;
  }
  [[nodiscard]] Clock now() const {
    const Lock lock(state_mutex);
    return clock;
  }
};

/// As under CUDA, a device has a default stream, which orders no other, and for each priority 32
/// more that are handed out in turn.
class Queues {
 public:
  static inline thread_local c10::DeviceIndex current_device = 0;

  /// No index means the current device.
  static c10::DeviceIndex checked(c10::DeviceIndex device) {
    TORCH_CHECK(
        !setup.forked, "Cannot re-initialize ", setup.type_name,
        " in forked subprocess. Use the 'spawn' start method, or keep the child on the CPU");
    if (device < 0) return current_device;
    TORCH_CHECK(static_cast<std::size_t>(device) < setup.devices.size(),
                "invalid device ordinal: there is no ", device_name(device), ", as oarlock has ",
                setup.devices.size(), " here; OARLOCK_SIM=devices=N simulates more");
    return device;
  }

  Queue& get(c10::DeviceIndex index, c10::StreamId id) {
    const c10::DeviceIndex device = checked(index);
    TORCH_CHECK(id >= 0 && id <= 2 * per_priority, device_name(device), " has no stream ", id);
    const Lock lock(state_mutex);
    Queue*& queue = slots_[device].queues[id];
    if (queue != nullptr) return *queue;
    const Stream stream(setup.devices[device],
                        {.name = id == 0 ? "default" : "stream " + std::to_string(id),
                         .priority = id > per_priority ? Priority::high : Priority::normal});
    all_.push_back({stream, device, id, all_.size()});
    return *(queue = &all_.back());
  }
  Queue& of(const c10::Stream& stream) {
    TORCH_CHECK(stream.device_type() == device_type, stream, " is no stream of ", setup.type_name);
    return get(stream.device_index(), stream.id());
  }
  Queue& current(c10::DeviceIndex device = -1) { return get(device, current_ids[checked(device)]); }
  static void make_current(const Queue& queue) { current_ids[queue.device] = queue.id; }

  Queue& next(c10::DeviceIndex device, bool high_priority) {
    const SourceLine where = script.line();
    const unsigned turn = slots_[checked(device)].turns[high_priority ? 1 : 0]++;
    Queue& queue = get(device, 1 + turn % per_priority + (high_priority ? per_priority : 0));
    const Lock lock(state_mutex);
    queue.made_at = where;
    queue.of_group = false;
    return queue;
  }

  void synchronize(c10::DeviceIndex index) {
    const c10::DeviceIndex device = checked(index);
    Clock awaited;
    {
      const Lock lock(state_mutex);
      for (const Queue& queue : all_) {
        if (queue.device == device) awaited.join(queue.clock);
      }
    }
    without_python_lock([&] { setup.devices[device].synchronize(); });
    const Lock lock(state_mutex);
    host_clock.join(awaited);
  }

  /// By Stream::id; null for a stream that is not PyTorch's. Hold the lock.
  [[nodiscard]] const Queue* find(std::uint64_t stream) const {
    for (const Queue& queue : all_) {
      if (queue.stream.id() == stream) return &queue;
    }
    return nullptr;
  }

  static constexpr std::size_t most_devices = 64;

 private:
  static constexpr c10::StreamId per_priority = 32;

  struct Slots {
    std::array<Queue*, 1 + 2 * per_priority> queues{};
    std::array<std::atomic<unsigned>, 2> turns{};
  };

  static inline thread_local std::array<c10::StreamId, most_devices> current_ids{};

  std::array<Slots, most_devices> slots_;
  std::deque<Queue> all_;
};

inline Queues& queues = *new Queues;

}  // namespace oarlock::pytorch
