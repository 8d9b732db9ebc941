#pragma once

#include "command/sink.hpp"
#include "device/switches.hpp"

namespace oarlock::detail {

/// Feeds the program's operations and waits to the race detector. Call it only while checking().
class RaceChecker {
 public:
  /// Judges one recording's operations among themselves. It shares no history with live streams.
  class Sandbox {
   public:
    Sandbox();
    ~Sandbox();
    /// As RaceChecker::admit, for the next step of an actor that no live stream has.
    void admit(const std::shared_ptr<order::Actor>& actor, std::string_view operation,
               const Claims& claims);

   private:
    struct Shadows;
    std::unique_ptr<Shadows> shadows_;
  };

  static void turn(bool on);

  // Hold the stream's mutex for these two, so that moments are in the order of the ticks.

  /// Records the entry's accesses, or throws and records nothing.
  static void admit(Sink& stream, Entry& entry, const Claims* claims);
  static Moment now(Sink& stream);

  /// Every stream that the device has had, dropped ones included.
  static std::vector<Moment> now(Session& session);

  /// Of each stream that has named the buffer.
  static std::vector<Moment> last_uses(BufferRecord& record);
  /// Those bytes of the buffer have been freed.
  static void forget(BufferRecord& record, std::uint64_t begin, std::uint64_t end) noexcept;

  /// Later work on the stream comes after the moment.
  static void stream_waited(Sink& stream, const Moment& moment);
  /// Operations that the library promises to run in the order of their calls, on any streams.
  using Turns = std::shared_ptr<order::Moment>;
  /// These two bracket the enqueueing of one.
  static void begin_turn(Sink& stream, Turns& turns);
  static void end_turn(Sink& stream, const Turns& turns) noexcept;
  /// Makes `into` come after `other` too. Either may be null, and both are read under the lock.
  static void merge(Moment& into, const Moment& other);
  /// The caller has waited for the moment. In a task or callback, that counts for it alone.
  static void host_waited(const Moment& moment);
  /// Throws ErrorCode::race unless the caller has waited for all that conflicts with the claim.
  static void check_host_access(const Claim& claim);

  /// Called whether or not checking is on, for a stream that it may have touched.
  static void retire(Sink& stream) noexcept;
};

}  // namespace oarlock::detail
