#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "base/float_mode.hpp"
#include "order/timeline.hpp"
#include "runtime/diagnostics/race_checker.hpp"

namespace oarlock::detail {

class VendorEvent;
class Work;
struct Marker;

enum class Step {
  queued,      ///< It is in the vendor's queue.
  finished,    ///< It is over, and left nothing in the queue.
  needs_host,  ///< Call run() once all earlier work has ended.
  parked,      ///< It waits for another stream, which will wake this one. Call issue() again then.
};

/// One entry of a stream's FIFO.
class Operation {
 public:
  enum class Role : char {
    work,       ///< Skipped once the stream has failed.
    user_code,  ///< Work that may block, throw anything and call oarlock.
    control,    ///< Always runs: markers, waits, and the stream's own upkeep.
    release,    ///< Control that runs user code.
  };

  explicit Operation(Role role) noexcept : role(role) {}
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  /// Does the operation, or hands it to the vendor, if that needs no waiting.
  virtual Step issue(Work& /*work*/) { return Step::needs_host; }
  /// Does it on this thread.
  virtual void run(Work& /*work*/) {}
  /// For messages: "copy", or the user's label.
  [[nodiscard]] virtual std::string_view name() const noexcept = 0;

  struct Markers {
    std::shared_ptr<Marker> records, awaits;
  };
  /// For the trace's arrows.
  [[nodiscard]] virtual Markers markers() const noexcept { return {}; }

  [[nodiscard]] bool is_work() const noexcept {
    return role == Role::work || role == Role::user_code;
  }
  [[nodiscard]] bool skippable() const noexcept { return is_work() && !skips_itself; }
  [[nodiscard]] bool runs_user_code() const noexcept {
    return role == Role::user_code || role == Role::release;
  }

  static void* operator new(std::size_t bytes);  // NOLINT(misc-new-delete-overloads)
  static void operator delete(void* block, std::size_t bytes) noexcept;

  const Role role;
  bool needs_host = false;  ///< issue() has said so, or is not to be asked.
  bool partly_queued = false;
  bool parked = false;        ///< Set by run() to be run again once the stream is woken.
  bool skips_itself = false;  ///< It is issued on a failed stream too, since peers wait for it.
  /// The caller's, for work that computes on the host.
  std::optional<base::FloatMode> float_mode;
  order::Tick tick = 0;
  Operation* next = nullptr;

  // For diagnostics.
  std::uint64_t bytes = 0;  ///< What it moves; if left 0, all that it declares.
  std::int64_t traced_from = 0;
  std::shared_ptr<VendorEvent> traced_start;  ///< Kept while it is parked.
  Moment moment;
};

using OperationPtr = std::unique_ptr<Operation>;

}  // namespace oarlock::detail
