#include "devices.hpp"

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "errors.hpp"

struct C_Stream_st {
  oarlock::Stream stream;
  int index;
  bool in_use;
};

// Paddle records one event again and again.
struct C_Event_st {
  oarlock::Event latest;
};

namespace oarlock::plugin {
namespace {

constexpr std::size_t most_devices = 127;  // Paddle keeps an index in a signed byte

struct Devices {
  std::vector<Device> selected = selected_devices();
  std::mutex mutex;
  std::vector<std::optional<Stream>> own{selected.size()};
  // Paddle's allocator goes on using the handles of destroyed streams, so they are only recycled.
  std::vector<std::unique_ptr<C_Stream_st>> streams;
};

// Never destroyed: Paddle's own static objects call the plugin as they end.
Devices& devices() {
  static auto* const all = new Devices;
  return *all;
}

std::size_t device_count() { return std::min(devices().selected.size(), most_devices); }

// A thread that has chosen no device follows the latest choice of any other.
std::atomic<int> latest_index = 0;
thread_local std::optional<int> thread_index;

C_Stream make_stream(int index) {
  watch_for_forks();
  Devices& all = devices();
  const std::lock_guard lock(all.mutex);
  for (const auto& handle : all.streams) {
    if (handle->in_use || handle->index != index) continue;
    handle->stream.clear_error();
    handle->in_use = true;
    return handle.get();
  }
  const Stream stream(device_at(index), {.name = "paddle " + std::to_string(all.streams.size())});
  all.streams.push_back(std::make_unique<C_Stream_st>(C_Stream_st{stream, index, true}));
  return all.streams.back().get();
}

Event event_of(C_Event event) {
  const std::lock_guard lock(devices().mutex);
  return event->latest;
}

template <class Done>
C_Status status_of(const Done& done) {
  bool answer = true;
  printing([&] { answer = done(); });
  return answer ? C_SUCCESS : C_FAILED;
}

std::size_t number_of(const std::optional<Version>& version) {
  return version ? version->major * 1000 + version->minor * 10 : 0;
}

void add_discovery(C_DeviceInterface& table) {
  table.get_device_count = [](std::size_t* count) {
    *count = device_count();
    return C_SUCCESS;
  };
  table.get_device_list = [](std::size_t* list) {
    std::iota(list, list + device_count(), 0);
    return C_SUCCESS;
  };
  table.set_device = [](C_Device device) {
    thread_index = latest_index = device->id;
    return C_SUCCESS;
  };
  table.get_device = [](C_Device device) {
    device->id = current_index();
    return C_SUCCESS;
  };
  table.get_compute_capability = [](C_Device device, std::size_t* number) {
    return throwing([&] {
      const Version version = device_at(device->id).info().compute_capability.value_or(Version{});
      *number = version.major * 10 + version.minor;
    });
  };
  table.get_runtime_version = [](C_Device device, std::size_t* number) {
    return throwing([&] { *number = number_of(device_at(device->id).info().runtime_version); });
  };
  table.get_driver_version = [](C_Device device, std::size_t* number) {
    return throwing([&] { *number = number_of(device_at(device->id).info().driver_version); });
  };
  table.is_float16_supported = table.is_bfloat16_supported = [](C_Device, bool* supported) {
    *supported = true;
    return C_SUCCESS;
  };
}

void add_streams(C_DeviceInterface& table) {
  table.create_stream = [](C_Device device, C_Stream* stream) {
    return throwing([&] { *stream = make_stream(device->id); });
  };
  table.destroy_stream = [](C_Device, C_Stream stream) {
    return printing([&] {
      const std::lock_guard lock(devices().mutex);
      if (stream != nullptr) stream->in_use = false;
    });
  };
  table.query_stream = [](C_Device device, C_Stream stream) {
    return status_of([&] { return stream_of(stream, device->id).done(); });
  };
  table.synchronize_stream = [](C_Device device, C_Stream stream) {
    return throwing([&] { stream_of(stream, device->id).synchronize(); });
  };
  table.synchronize_device = [](C_Device device) {
    return throwing([&] { device_at(device->id).synchronize(); });
  };
  table.stream_add_callback = [](C_Device device, C_Stream stream, C_Callback callback,
                                 void* data) {
    return throwing([&] {
      stream_of(stream, device->id).call({}, [=, copy = *device]() mutable {
        C_Status status = C_SUCCESS;
        callback(&copy, stream, data, &status);
      });
    });
  };
}

void add_events(C_DeviceInterface& table) {
  table.create_event = [](C_Device, C_Event* event) {
    return throwing([&] { *event = new C_Event_st; });
  };
  table.destroy_event = [](C_Device, C_Event event) { return printing([&] { delete event; }); };
  table.record_event = [](C_Device device, C_Stream stream, C_Event event) {
    return throwing([&] {
      Event recorded = stream_of(stream, device->id).record({.timing = true});
      const std::lock_guard lock(devices().mutex);
      std::swap(event->latest, recorded);
    });
  };
  table.query_event = [](C_Device, C_Event event) {
    return status_of([&] { return event_of(event).done(); });
  };
  table.synchronize_event = [](C_Device, C_Event event) {
    return throwing([&] { event_of(event).synchronize(); });
  };
  table.stream_wait_event = [](C_Device device, C_Stream stream, C_Event event) {
    return throwing([&] { stream_of(stream, device->id).wait(event_of(event)); });
  };
}

}  // namespace

std::chrono::nanoseconds time_between(C_Event start, C_Event end) {
  refuse_if_forked();
  return event_of(end).since(event_of(start));
}

void finish_streams() {
  if (forked()) return;
  std::vector<Stream> streams;
  std::unique_lock lock(devices().mutex);
  for (const auto& handle : devices().streams) streams.push_back(handle->stream);
  lock.unlock();
  for (const Stream& stream : streams) stream.synchronize();
}

Device device_at(int index) {
  if (index < 0 || static_cast<std::size_t>(index) >= device_count()) {
    throw Error(ErrorCode::invalid_argument, "there is no device oarlock:" + std::to_string(index) +
                                                 " among the " + std::to_string(device_count()) +
                                                 " selected; OARLOCK_DEVICES selects them");
  }
  return devices().selected[index];
}

int current_index() { return thread_index.value_or(latest_index); }

Stream own_stream(int index) {
  watch_for_forks();
  const Device device = device_at(index);
  const std::lock_guard lock(devices().mutex);
  std::optional<Stream>& stream = devices().own[index];
  if (!stream) stream = Stream(device, {.name = "paddle copies"});
  return *stream;
}

Stream stream_of(C_Stream stream, int index) {
  return stream != nullptr ? stream->stream : own_stream(index);
}

void add_devices(C_DeviceInterface& table) {
  devices();  // so that a bad selection is thrown to the loader
  add_discovery(table);
  add_streams(table);
  add_events(table);
}

}  // namespace oarlock::plugin
