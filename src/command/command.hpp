#pragma once

#include <optional>
#include <string_view>

#include "base/float_mode.hpp"
#include "device/marker.hpp"
#include "memory/location.hpp"
#include "memory/origin.hpp"

namespace oarlock::detail {

class Deferred;
class Entry;
class Work;

enum class Step {
  queued,      ///< It is in the vendor's queue.
  finished,    ///< It is over, and left nothing in the queue.
  needs_host,  ///< Call run() once all earlier work has ended.
  parked,      ///< It waits for something that will wake its stream. Make the same call again then.
};

/// What a piece of work is. It never changes once made, so it could be run any number of times:
/// what it must remember during one run goes in that Run.
class Command {
 public:
  enum class Role : char {
    work,       ///< Skipped once the stream has failed.
    user_code,  ///< Work that may block, throw anything and call oarlock.
    control,    ///< Always runs: markers, waits, and the stream's own upkeep.
    release,    ///< Control that runs user code.
  };
  struct Markers {
    MarkerPtr records, awaits;
  };

  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  /// Does it, or hands it to the vendor, if that needs no waiting.
  virtual Step issue(Work& /*work*/) const { return Step::needs_host; }
  /// Does it on this thread, unless it calls Work::park.
  virtual void run(Work& /*work*/) const {}
  /// For messages: "copy", or the user's label.
  [[nodiscard]] virtual std::string_view name() const noexcept = 0;
  /// For the trace's arrows.
  [[nodiscard]] virtual Markers markers() const noexcept { return {}; }
  /// Another stream's point, if that is what it parks for.
  [[nodiscard]] virtual const order::Point* awaited() const noexcept { return nullptr; }

  // What a graph asks of the commands that it keeps.

  /// The same work with its temporaries elsewhere. This command outlives the new one. Only an
  /// operation that gives its stream to its Claims can have temporaries, and needs this.
  [[nodiscard]] virtual std::unique_ptr<Entry> relocated(const Relocation& moved) const;
  /// What kind of work issue() would offer the device's queue; nullopt if it needs the host.
  [[nodiscard]] virtual std::optional<OarlockWorkKind> queued_as(Session& /*session*/) const {
    return std::nullopt;
  }
  /// The graph is going. What the command holds for the device must last until this point.
  virtual void keep_until(const order::Point& /*last_replay*/) const noexcept {}
  [[nodiscard]] virtual const Deferred* deferred() const noexcept { return nullptr; }
  /// The line that made it, for a command that may declare nothing.
  [[nodiscard]] virtual SourceLine where() const noexcept { return {}; }
  /// Null unless it is part of a replay.
  [[nodiscard]] virtual const Origin* origin() const noexcept { return nullptr; }

  [[nodiscard]] bool is_work() const noexcept {
    return role == Role::work || role == Role::user_code;
  }
  [[nodiscard]] bool skippable() const noexcept { return is_work() && !skips_itself; }
  [[nodiscard]] bool runs_user_code() const noexcept {
    return role == Role::user_code || role == Role::release;
  }

  // Set by constructors alone.
  const Role role;
  bool host_only = false;      ///< issue() is not to be asked.
  bool has_host_code = false;  ///< A part of it is user code that is host_only.
  bool skips_itself = false;   ///< It is issued on a failed stream too, since peers wait for it.
  bool may_ask_for_workspace = false;
  std::optional<base::FloatMode> float_mode;  ///< The caller's, for work that computes on the host.
  std::uint64_t bytes = 0;                    ///< What it moves; if 0, all that it declares.

 protected:
  explicit Command(Role role) noexcept : role(role) {}
  ~Command() = default;
};

/// The state of one run of a command. Once it has its tick, it is the issuer's alone.
struct Run {
  order::Tick tick = 0;
  bool on_host = false;          ///< What is left of it is for Command::run.
  bool partly_queued = false;    ///< The vendor took a part before it declined the rest.
  bool behind_own_work = false;  ///< Earlier steps of its replay, at the same tick, are queued.
  bool resumed = false;          ///< It has been parked.
  bool cancelled = false;        ///< Set under the stream's lock, while it is not being issued.
  /// The command's own count of how far it has got. A worker may raise it while the run is parked.
  std::atomic<std::int64_t> stage{0};

  // For diagnostics.
  std::uint64_t declared_bytes = 0;
  std::int64_t traced_from = 0;
  std::shared_ptr<VendorEvent> traced_start;  ///< Kept while it is parked.
  Moment moment;
};

}  // namespace oarlock::detail
