#pragma once

#include <chrono>
#include <vector>

#include <paddle/phi/backends/device_ext.h>

#include <oarlock/device.hpp>
#include <oarlock/stream.hpp>

namespace oarlock::plugin {

inline constexpr const char* device_type = "oarlock";

/// Paddle's device `index` is that one of selected_devices().
[[nodiscard]] Device device_at(int index);
/// The calling thread's.
[[nodiscard]] int current_index();
/// The plugin's own stream, for allocations and for copies that name no stream.
[[nodiscard]] Stream own_stream(int index);
/// What Paddle's handle stands for, or own_stream(index) for a null one.
[[nodiscard]] Stream stream_of(C_Stream stream, int index);

/// Waits for the work of every stream that Paddle has made, and throws the first failure.
void finish_streams();

/// Waits for both.
[[nodiscard]] std::chrono::nanoseconds time_between(C_Event start, C_Event end);

/// This thread's sends and receives are held from the opening, and enqueued together at the close.
void mark_batch(bool opening);

/// Paddle tells a plugin only a group's size. So every rank calls this for a group that leaves some
/// out, and the next group that a member's thread connects is that one, on Paddle's device `index`.
void announce_group(int index, int id, std::vector<int> members);

/// Each fills in its part of Paddle's table.
void add_devices(C_DeviceInterface& table);
void add_memory(C_DeviceInterface& table);
void add_collectives(C_DeviceInterface& table, int launched_ranks);

}  // namespace oarlock::plugin
