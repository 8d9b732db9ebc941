#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include <oarlock/backend.h>
#include <oarlock/device.hpp>

#include "base/process.hpp"

namespace oarlock::driver {

/// One backend's table, and its discovery. Never destroyed.
class Backend {
 public:
  /// Copies as much of the table as both sides know. Throws if a required entry is missing.
  Backend(const OarlockBackend& table, std::string plugin_path);
  /// A plugin that did not load.
  Backend(std::string name, std::string plugin_path, std::string problem);

  [[nodiscard]] const OarlockBackend& table() const noexcept { return table_; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] bool answers_to(std::string_view lower_case_name) const;
  [[nodiscard]] bool fork_safe() const noexcept {
    return (table_.flags & OARLOCK_BACKEND_FORK_SAFE) != 0;
  }

  /// Starts the backend on first use. Throws only for a malformed setting, or if `new` fails.
  BackendStatus status(bool named);
  OarlockBackendDeviceInfo describe(int index);
  /// Nullopt if the device has the feature; otherwise the backend's reason, which may be empty.
  std::optional<std::string> why_not(int index, Feature feature);
  std::optional<Version> library_version(int index, const std::string& library);
  /// Nullopt if gemm does not take the types, or the table has no `describe_gemm`.
  std::optional<OarlockBackendGemmInfo> describe_gemm(int index, DataType c, DataType a,
                                                      DataType b);
  bool can_access_peer(int index, int peer_index);

  /// False in a child that inherited the started vendor library, and once the process is exiting.
  [[nodiscard]] bool callable() const noexcept {
    return fork_safe() || (!base::exiting() && started_in_ == base::fork_generation());
  }
  void check_callable(std::string_view subject) const {
    if (!callable()) throw_uncallable(subject);
  }

 private:
  enum class Phase { unstarted, started, broken };

  void start();
  std::optional<std::string> why_not_shareable(int index);
  [[noreturn]] void throw_uncallable(std::string_view subject) const;

  OarlockBackend table_{};
  std::string name_;
  base::PerProcess<std::recursive_mutex> mutex_;  // a plugin may call back in
  Phase phase_ = Phase::unstarted;
  std::atomic<std::uint32_t> started_in_{0};
  BackendStatus status_;
};

/// Lower-case letters, digits and underscores, not starting with a digit.
bool is_backend_name(std::string_view name);

std::optional<Version> known_version(OarlockVersion version);

}  // namespace oarlock::driver
