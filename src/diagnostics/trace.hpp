#pragma once

#include "command/sink.hpp"
#include "device/switches.hpp"

namespace oarlock::detail {

/// The timeline of what streams and pools do. Hold no lock when calling it.
class Trace {
 public:
  /// Brackets one attempt to issue or run a command.
  class Attempt {
   public:
    Attempt(Sink& stream, Entry& entry) noexcept;
    /// The host is about to do the work itself, having waited for earlier work until now.
    void begin_on_host() noexcept;
    /// Returns the step to report: our own events may have gone into the queue.
    Step end(Step step) noexcept;

   private:
    Sink& stream_;
    const Command& command_;
    Run& run_;
    std::shared_ptr<VendorEvent> began_;
  };

  static void start(const std::string& file);
  static void stop();

  /// What TraceRange does. The id is 0 without a trace.
  static std::uint64_t begin_range(std::string_view name);
  static void end_range(std::uint64_t id) noexcept;

  /// Writes the stream's operations whose times are known by now.
  static void catch_up(Sink& stream) noexcept;
  /// All of the stream's work has ended.
  static void retire(Sink& stream) noexcept;
};

}  // namespace oarlock::detail
