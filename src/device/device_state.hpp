#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <oarlock/device.hpp>

#include "base/locks.hpp"
#include "driver/backend.hpp"

namespace oarlock::detail {

/// Keeps a device open: Device::reset refuses while one exists. Whatever must not stand in reset's
/// way holds Session::shared_from_this() instead.
using Lease = std::shared_ptr<Session>;

/// A device's limit and reserve, which outlast a reset.
struct MemoryRules {
  std::optional<std::uint64_t> limit, reserve;  ///< Unset until the program overrides the settings.
};

/// What a Device names. Never destroyed.
class DeviceState {
 public:
  /// Throws ErrorCode::not_found, with what exists.
  static DeviceState& get(driver::Backend& backend, int index);
  /// Those that have been named so far.
  static std::vector<DeviceState*> known();

  DeviceState(driver::Backend& backend, int index);

  driver::Backend& backend;
  const int index;
  const std::string id;
  DeviceInfo info;
  int rank = 0;
  bool host_memory = false, host_tasks = false;
  std::optional<std::uint64_t> seed;
  MemoryRules memory_rules;

  /// Whether the vendor has the feature.
  bool has(Feature feature);
  /// Throws ErrorCode::unsupported, with the backend's reason, unless it has.
  void require(Feature feature);
  bool can_access(DeviceState& peer);

  Lease open();
  /// Null if it is closed.
  Lease if_open();
  /// Null, or a session that may have closed. Never waits for an opening or a closing.
  std::shared_ptr<Session> latest_session();
  /// Call after anything that may have started the vendor's library of that name on this device.
  void note_library(std::string_view name);
  /// Runs `close` and forgets the session, unless there is any lease besides `mine` or `close`
  /// returns false. No lease is given out meanwhile.
  bool close_if_unleased(const Lease& mine, Function<bool()> close);

 private:
  enum class Answer : char { unasked, yes, no };
  static constexpr std::size_t most_features = 32;

  base::PerProcess<base::RecursiveMutex<base::Rank::device>> mutex_;
  base::PerProcess<base::Mutex<base::Rank::fields>> answers_mutex_;  // has() is called anywhere
  std::array<std::atomic<Answer>, most_features> features_{};
  std::array<std::string, most_features> reasons_;
  std::vector<std::pair<const DeviceState*, bool>> peers_;
  std::vector<std::string> libraries_;  // under answers_mutex_, as is the next
  std::weak_ptr<Session> latest_;
  Lease lease_;
  std::vector<Lease> inherited_;  // a forked child must not destroy its parent's
};

/// The calling thread's current device; null until set.
DeviceState*& current_device_slot() noexcept;

}  // namespace oarlock::detail
