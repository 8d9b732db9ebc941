#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <set>

#include "base/locks.hpp"
#include "diagnostics/trace_file.hpp"

namespace oarlock::detail {

class DeviceState;

inline std::int64_t trace_clock() noexcept {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

/// The trace's file, shared by all threads, with a process for each device. It may be written under
/// a pool's lock.
class TraceOutput {
 public:
  void open(const std::string& path);
  /// Empty, or why a part is missing.
  std::string close();
  /// An event of the device, on a stream's track unless `track` is 0.
  void add(const DeviceState& device, std::uint64_t track, std::int64_t time,
           std::string_view fields);
  /// A span of the calling thread, which close() ends if nothing else has. 0 without a file.
  std::uint64_t begin_range(std::string_view name);
  /// Does nothing for one that is not open.
  void end_range(std::uint64_t id) noexcept;
  /// Runs `write`, which adds events. The trace must not fail the work that it watches, so if the
  /// host has no memory for them they are left out, and close() says so.
  template <class Write>
  void attempt(Write write) noexcept {
    try {
      write();
    } catch (const std::bad_alloc&) {
      const std::lock_guard lock(mutex_);
      if (file_) file_->note_gap();
    }
  }

 private:
  struct OpenRange {
    std::string name;  // as JSON
    std::uint64_t thread;
    std::int64_t begin;
  };

  /// A null device is the host.
  void write(const DeviceState* device, std::uint64_t track, std::int64_t time,
             std::string_view fields);
  void draw(const OpenRange& range, std::int64_t end) noexcept;

  base::Mutex<base::Rank::fields> mutex_;
  std::unique_ptr<TraceFile> file_;
  std::map<const DeviceState*, std::size_t> processes_;
  std::map<std::uint64_t, OpenRange> ranges_;
  std::set<std::uint64_t> named_threads_;
  std::int64_t origin_ = 0;
};

}  // namespace oarlock::detail
