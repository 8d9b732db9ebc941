#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <oarlock/export.h>
#include <oarlock/feature.hpp>
#include <oarlock/handle.hpp>
#include <oarlock/types.hpp>

namespace oarlock {

class Pool;

namespace detail {
class DeviceState;
class Session;
}  // namespace detail

/// What the vendor does not report stays empty.
struct DeviceInfo {
  std::string name, vendor, architecture, uuid;
  std::uint64_t memory_bytes = 0;
  std::optional<int> compute_units;
  std::optional<Version> compute_capability, driver_version, runtime_version;
  bool simulated = false;
  /// The threads that run in step, and the host's NUMA node that is nearest to the device.
  std::optional<int> warp_size{}, numa_node{};
  /// The most that one group can have: what its kernel declares plus LaunchShape::shared_bytes.
  std::optional<std::uint64_t> shared_bytes_per_group{};
  std::string pci_address{};  ///< As Linux writes it: "0000:3b:00.0".
};

struct MemoryInfo {
  std::uint64_t total_bytes = 0, available_bytes = 0;  ///< Under the limit and the reserve.
  std::uint64_t driver_total_bytes = 0, driver_free_bytes = 0;  ///< As the driver reports them.
  std::uint64_t reserved_bytes = 0;                             ///< Held by this process's pools.
  std::uint64_t max_allocation_bytes = 0, granularity_bytes = 0;
  std::uint64_t page_bytes = 0;  ///< The least unit of commit; 0 without Feature::virtual_memory.
};

/// Host memory is pinned where the vendor can.
enum class MemoryKind : int { device, host };

/// Names one device. Naming it, and asking what it is, does not open it; the first stream, pool,
/// guard or memory query does.
class OARLOCK_API Device {
 public:
  /// "cpu", "cuda:1", "ascend:0", in any letter case. "gpu", "npu", "mlu", "xpu" and "bm" are
  /// aliases. Throws invalid_argument if malformed, and not_found, with what exists, if absent.
  explicit Device(std::string_view id);
  Device(std::string_view backend, int index);
  Device(std::nullptr_t) = delete;

  /// Canonical: "cambricon:0", "cpu:0". The text lasts for ever, and ends with a null.
  [[nodiscard]] std::string_view id() const;
  [[nodiscard]] std::string_view backend() const;
  [[nodiscard]] int index() const;
  [[nodiscard]] const DeviceInfo& info() const;
  [[nodiscard]] Support supports(Feature feature) const;
  /// Of a vendor library such as "cublas" or "cnnl"; nullopt if it is unknown or absent.
  [[nodiscard]] std::optional<Version> library_version(std::string_view library) const;
  /// The names that library_version knows, whether or not each is installed. Loads none of them.
  [[nodiscard]] std::vector<std::string> libraries() const;
  /// Whether work here can use the peer's memory in place. Stream::copy works either way.
  [[nodiscard]] bool can_access(Device peer) const;

  [[nodiscard]] MemoryInfo memory() const;
  /// Caps all that this process reserves on the device: every pool and every workspace.
  void set_memory_limit(std::optional<std::uint64_t> bytes) const;
  /// Keeps this much of the device free for vendor libraries and other processes.
  void set_memory_reserve(std::uint64_t bytes) const;
  /// The pool that streams allocate from.
  [[nodiscard]] Pool pool(MemoryKind kind = MemoryKind::device) const;
  /// Replaces the default pool of `pool`'s kind. Buffers from the old one stay valid.
  void set_pool(Pool pool) const;
  /// Those of both kinds that have a handle, oldest first. A default pool is made on first use.
  [[nodiscard]] std::vector<Pool> pools() const;

  /// The vendor's context, or null where it has none.
  [[nodiscard]] void* native_context() const;
  /// Waits for every stream of the device, dropped ones included, then throws the first failure
  /// that any of the live ones holds. Failing that, it throws one that a dropped stream left and
  /// nobody has seen, once.
  void synchronize(Timeout timeout = {}) const;
  /// Gives back everything held on the device, its default pools and context included; the limit
  /// and the reserve stay. Throws invalid_argument while the program holds a stream, buffer, pool,
  /// program, timed event or guard of it. The next use opens it again.
  void reset() const;

  bool operator==(const Device&) const = default;
  bool operator<(const Device& other) const;

 private:
  friend struct detail::Internal;
  explicit Device(detail::DeviceState* state) noexcept : state_(state) {}

  detail::DeviceState* state_;
};

struct BackendStatus {
  std::string name;
  int device_count = 0;
  std::string library;  ///< The file that was loaded.
  std::string problem;  ///< Why there are no devices, and the remedy.
};

[[nodiscard]] OARLOCK_API std::vector<BackendStatus> backends();
/// Best first; never empty; opens no device.
[[nodiscard]] OARLOCK_API std::vector<Device> devices();
/// Loads no other backend's library. Throws not_found if there is no such backend.
[[nodiscard]] OARLOCK_API std::vector<Device> devices(std::string_view backend);
/// Those that OARLOCK_DEVICES names, else those of a launcher's variable, else all.
[[nodiscard]] OARLOCK_API std::vector<Device> selected_devices();
/// The first of selected_devices().
[[nodiscard]] OARLOCK_API Device default_device();
/// Adds the backend of a library built against backend.h. Loading it again does nothing.
OARLOCK_API void load_plugin(const std::filesystem::path& library);
/// Waits for all work and gives every device back; one that the program still holds objects of
/// gives back its unused memory. Optional: a successful exit finishes queued work too, but gives
/// up after two seconds in which no operation ends.
OARLOCK_API void shutdown();
/// For the runtime of a language whose callbacks stop working before the process exits: does now
/// what exit would do with queued work. False if it dropped any, which it logs, or if not
/// `success`.
OARLOCK_API bool prepare_exit(bool success = true) noexcept;

/// A per-thread convenience for the caller's own code, default_device() until set. No oarlock
/// operation depends on it, and the vendor's runtime is not told: that takes a DeviceGuard.
[[nodiscard]] OARLOCK_API Device current_device();
OARLOCK_API void set_current_device(Device device);

/// Makes `device` current, for oarlock and for its vendor's runtime, and restores both.
class OARLOCK_API DeviceGuard {
 public:
  [[nodiscard]] explicit DeviceGuard(Device device);
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  std::shared_ptr<detail::Session> session_;
  detail::DeviceState* previous_;
  std::uintptr_t vendor_previous_;
};

}  // namespace oarlock

template <>
struct std::hash<oarlock::Device> {
  std::size_t operator()(const oarlock::Device& device) const noexcept {
    return std::hash<const void*>{}(&device.info());
  }
};
