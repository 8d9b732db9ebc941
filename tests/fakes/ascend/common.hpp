// What the fake Ascend libraries share. Generations are CANN versions: 700, 810, 850 and 900.
#pragma once

#include "fakes/engine/gemm.hpp"

namespace fake::ascend {

constexpr int invalid_parameter = 100000, runtime_invalid = 107000, not_supported = 207000;

void check_initialized();
void remember_failure(int status, const char* text);

/// What CANN does when a task fails.
void handle_failed_task(Queue& queue, Queue::Operation& task);
/// For a finished wait: gives the status of the stream's last failed task, or 0, and clears it.
int take_fault(Queue& queue);

inline constexpr Codes acl_codes = {.invalid_value = invalid_parameter,
                                    .invalid_handle = 107017,
                                    .invalid_device = 107001,
                                    .no_context = 107002,
                                    .wrong_context = 107003,
                                    .out_of_memory = 207001,
                                    .unsupported = not_supported,
                                    .failed = 507899,
                                    .lost = 507053,
                                    .forked = 507000,
                                    .exited = 507000};
inline constexpr Library acl = {"ascend", acl_codes, check_initialized, remember_failure};

enum class Family { a910, a2, a3, p310, b310, a950 };

inline std::string soc_name() {
  return setting_text("chip", fake_generation >= 810 ? "Ascend910B3" : "Ascend910B");
}

inline Family family() {
  const std::string name = soc_name();
  if (name.starts_with("Ascend950")) return Family::a950;
  if (name.starts_with("Ascend310")) return name[9] == 'P' ? Family::p310 : Family::b310;
  if (name.starts_with("Ascend910_")) return Family::a3;
  return name.starts_with("Ascend910B") && name.size() > 10 ? Family::a2 : Family::a910;
}

/// A2, A3 or 950.
inline bool is_recent_chip() {
  return family() == Family::a2 || family() == Family::a3 || family() == Family::a950;
}

/// Whether the device goes on after a failed task by itself. On newer chips the runtime restarts
/// the stream, once it has dealt with the failure.
inline bool has_old_scheduler() { return family() == Family::a910 || family() == Family::p310; }

/// Fails the call if the device is lost, or a failed task has stopped the context.
inline void check_health(const Context& context) {
  use(*context.device);
  if (context.fault == 0) return;
  const bool passes_status_on = codes().lost == acl_codes.lost;
  report_fault(passes_status_on ? context.fault : codes().lost);
}

/// A stream of any context; null is the current context's default one.
inline Queue& stream_named(const void* handle) {
  Context& context = current_context();
  return handle != nullptr ? find<Queue>(handle) : default_queue(context);
}

inline Queue& own_stream(const void* handle) {
  Queue& queue = stream_named(handle);
  require_own_context(queue);
  return queue;
}

inline Queue& stream_for_work(const void* handle) {
  Queue& queue = own_stream(handle);
  check_health(*queue.context);
  return queue;
}

/// Declines the call if streams and graphs have used up the device's streams.
void require_a_free_stream();

constexpr int capture_dependency = 107024, stream_captured = 107027;
// Kept in a queue's flags, above the vendor's.
constexpr unsigned failure_mode_set = 0x100, stop_mode = 0x200, used_host_function = 0x400;

}  // namespace fake::ascend
