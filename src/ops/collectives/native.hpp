#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "ops/collectives/engine.hpp"
#include "ops/collectives/native_team.hpp"

// Ranks that a vendor's own library carries.
namespace oarlock::detail::collectives {

/// Whether the backend would use a library of its vendor's, were that installed.
bool knows_library(const DeviceState& device);

/// These throw ErrorCode::unsupported, with the reason, where the library is missing.
std::vector<std::byte> make_native_id(Session& session);
/// `link` may be null. Otherwise it carries aborts to and from the other ranks.
Communicator join_native(const Lease& device, std::span<const std::byte> id, int rank, int size,
                         Timeout timeout, std::unique_ptr<MpiLink> link);
/// The devices differ, and are of one backend.
std::vector<Communicator> make_local_native(const std::vector<Lease>& devices, Timeout timeout);
Communicator adopt_native(const Lease& device, void* native);

/// Ends a vendor's communicator: at once if `aborting` and the vendor can, else when its work ends.
void end_native(Session& session, void* handle, bool aborting) noexcept;

class NativeEngine final : public Engine {
 public:
  NativeEngine(Session& session, std::shared_ptr<NativeTeam> team, void* handle, bool adopted,
               int rank, int size, Timeout timeout);

  std::string_view name() const noexcept override;
  void* native() const noexcept override { return ended_ ? nullptr : handle_; }
  bool check(const Request& request) const override;
  order::Tick enqueue(LiveStream& stream, const Request& request, Claims& claims) override;
  void abort(const Error& cause) noexcept override { team->abort(cause); }

  /// Whether a call may wait on the host for other ranks.
  [[nodiscard]] bool may_block() const noexcept;
  /// Whether `stop` ends its work.
  [[nodiscard]] bool can_stop() const noexcept;
  /// Whether a disagreement could be found only by asking the other ranks.
  [[nodiscard]] bool has_remote_peers() const noexcept { return !adopted_ && !team->is_whole(); }
  /// False if the vendor is still queueing it: call await_queueing then.
  bool submit(void* queue, const Request& request, int comparing_with = nobody);
  void await_queueing();
  /// For a thread that may not block. False if the vendor is still at it.
  bool await_queueing_briefly();
  void submit_wholly(void* queue, const Request& request, int comparing_with = nobody) {
    if (!submit(queue, request, comparing_with)) await_queueing();
  }
  /// Device memory for compare_with_peers.
  Region scratch();
  static constexpr std::uint64_t scratch_per_rank =
      512;  // so that each part is aligned for any vendor
  /// Throws a failure that the vendor has noticed since the last call.
  void check_health();

  /// The rank will make no more calls.
  void leave();
  /// Stops the vendor's work, where it can.
  void stop() noexcept;
  /// No work is left. It may wait for the other ranks to close theirs.
  void close() noexcept;

  const std::shared_ptr<NativeTeam> team;
  /// Held by the rank's handles, and by its operations until they are issued.
  std::weak_ptr<void> presence;

 private:
  bool is_busy();

  void* const handle_;
  const bool adopted_;
  base::Mutex<base::Rank::communicator_call> calling_;  // vendors allow one thread at a time
  bool returned_ = false;                               // to its owner; guarded by `calling_`
  base::Mutex<base::Rank::communicator_end> ending_;
  std::atomic<bool> ended_{false};
  OarlockAllocation scratch_ = driver::sized<OarlockAllocation>();
};

/// Throws unless the ranks that the request needs agree with it. Waits for the queue, and returns
/// what is left to submit.
Request compare_with_peers(NativeEngine& engine, void* queue, const Request& request);

}  // namespace oarlock::detail::collectives
