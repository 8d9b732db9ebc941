#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <oarlock/buffer.hpp>
#include <oarlock/device.hpp>
#include <oarlock/handle.hpp>

namespace oarlock {

namespace detail {
class PoolState;
}

struct PoolOptions {
  std::string name{};
  MemoryKind kind = MemoryKind::device;
  std::optional<std::uint64_t> limit_bytes{};
  std::uint64_t initial_bytes = 0;
  std::uint64_t growth_bytes = 0;  ///< 0 lets the pool choose.
  bool virtual_memory = true;      ///< Used where the device has it.
  /// Reserved at once, and kept from other pools and from trim for as long as the pool lives.
  std::uint64_t guaranteed_bytes = 0;
};

struct PoolStats {
  std::uint64_t in_use_bytes = 0, peak_in_use_bytes = 0;  ///< As requested.
  std::uint64_t reserved_bytes = 0, peak_reserved_bytes = 0;
  std::uint64_t largest_free_bytes = 0;
  std::uint64_t allocations = 0, driver_allocations = 0;
  std::uint64_t pending_bytes = 0;  ///< Freed, but still used by queued work.
  std::uint64_t refusals = 0;       ///< Requests that failed for lack of memory.
  std::uint64_t driver_pieces = 0;  ///< Physical allocations ever asked of the driver.
};

struct LabelUsage {
  std::string label;
  std::uint64_t bytes = 0, buffers = 0;
};

struct ReserveOptions {
  std::string_view label{};
  /// The unit of commit: a multiple of the device's, or 0 for that. Larger pages cost fewer driver
  /// calls.
  std::size_t page_bytes = 0;
};

/// A caching, stream-ordered allocator for one device and one kind of memory.
class OARLOCK_API Pool : public detail::Handle<detail::PoolState> {
 public:
  explicit Pool(Device device, PoolOptions options = {});

  [[nodiscard]] Device device() const;
  [[nodiscard]] const PoolOptions& options() const;

  /// Usable at once by any work on `stream`, and by work on any stream that declares it. The
  /// contents are unspecified. The buffer keeps the pool alive. Zero bytes gives a valid empty
  /// buffer. Blocks when it needs memory that queued work still uses, or when too much of that has
  /// piled up. Throws ErrorCode::out_of_memory, with a report, and stays usable.
  [[nodiscard]] Buffer allocate(const Stream& stream, std::size_t bytes,
                                const AllocateOptions& options = {}) const;
  /// As allocate, but nullopt in place of ErrorCode::out_of_memory. It waits as allocate does: a
  /// scheduler that must not passes {.wait = false}.
  [[nodiscard]] std::optional<Buffer> try_allocate(const Stream& stream, std::size_t bytes,
                                                   const AllocateOptions& options = {}) const;
  /// Addresses with no memory behind them yet, which may exceed the device's size: see
  /// Stream::commit. Without virtual memory it is an ordinary allocation, wholly committed for
  /// ever.
  [[nodiscard]] Buffer reserve(const Stream& stream, std::size_t bytes,
                               ReserveOptions options = {}) const;

  /// For other libraries' allocator hooks, which know memory only by its address. As allocate, but
  /// the pool keeps the buffer until free_raw, or until its last handle goes. Zero bytes gives
  /// null. Throws ErrorCode::unsupported where the memory has no address.
  [[nodiscard]] void* allocate_raw(const Stream& stream, std::size_t bytes,
                                   const AllocateOptions& options = {}) const;
  /// Says that another stream uses the memory too: it is reused only after all work that `stream`
  /// has when it is freed. Called before that use, it also orders it after the previous owner.
  void record_stream(void* address, const Stream& stream) const;
  /// Never blocks. Null does nothing; any other address that is not live is an error.
  void free_raw(void* address) const;
  /// A range inside memory from allocate_raw, so that work can declare it. Stale after free_raw.
  [[nodiscard]] std::optional<View> find_raw(const void* address, std::size_t bytes) const;

  [[nodiscard]] PoolStats stats() const;
  /// Live buffers, largest label first. A reservation counts with its committed pages.
  [[nodiscard]] std::vector<LabelUsage> usage() const;
  void reset_peaks() const;
  /// Waits for pending frees, then returns unused memory beyond `keep_bytes` to the driver.
  void trim(std::uint64_t keep_bytes = 0) const;

 private:
  friend struct detail::Internal;
  using Handle::Handle;
};

}  // namespace oarlock

template <>
struct std::hash<oarlock::Pool> : oarlock::detail::HandleHash {};
