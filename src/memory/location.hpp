#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include <oarlock/backend.h>
#include <oarlock/device.hpp>

namespace oarlock::driver {
class Backend;
}

namespace oarlock::detail {

/// One allocation, reservation or adopted range. It stays in place until all work on it has ended.
struct Region {
  Session* session = nullptr;  ///< Null for the caller's ordinary memory.
  void* handle = nullptr;      ///< The backend's; null for host memory that it did not pin.
  void* address = nullptr;     ///< Null where device memory has no pointers.
  void* native = nullptr;
  MemoryKind kind = MemoryKind::host;
  bool on_host = true;  ///< The host can touch it: MemoryKind::host, or a cpu device's memory.
  /// For adopted memory that several of the vendor's pins hold between them: the rising offsets at
  /// which one ends and the next begins. No copy of the vendor's may cross one.
  std::span<const std::uint64_t> seams{};
  /// Set for a recording's temporary, which has no memory yet: what the backend's checks are shown
  /// in its place. One recording's temporaries all have the same.
  const Region* stand_in = nullptr;
  /// For memory from Pool::reserve: the size of its pages, any of which may be unmapped.
  std::uint64_t hole_bytes = 0;
};

/// Where a range of memory starts.
struct Location {
  const Region* region = nullptr;
  std::uint64_t offset = 0;

  static Location ordinary(const void* address) noexcept {
    static constexpr Region all_of_memory{};
    return {&all_of_memory, reinterpret_cast<std::uintptr_t>(address)};
  }

  [[nodiscard]] bool on_host() const noexcept { return region->on_host; }
  [[nodiscard]] bool temporary() const noexcept { return region->stand_in != nullptr; }
  [[nodiscard]] Session& owner() const noexcept { return *region->session; }
  /// For host memory, and for device memory that has pointers.
  [[nodiscard]] std::byte* address() const noexcept {
    return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(region->address) + offset);
  }
  /// address(), for the user: throws ErrorCode::unsupported where there are no pointers.
  [[nodiscard]] void* pointer(std::size_t bytes) const;
  [[nodiscard]] void* native_memory() const noexcept {
    return region->native != nullptr ? region->native : region->address;
  }
  Location operator+(std::uint64_t bytes) const noexcept { return {region, offset + bytes}; }

  /// Whether `backend` can be told of it: it is host memory, or that backend's own.
  [[nodiscard]] bool visible_to(const driver::Backend& backend) const noexcept;
  [[nodiscard]] OarlockMemory for_backend(const driver::Backend& backend) const noexcept;
};

/// A place in terms that every buffer over the same memory shares.
struct CommonAddress {
  /// The host's addresses, a device's, or the offsets in one allocation of a device.
  std::pair<std::uintptr_t, std::uintptr_t> space;
  std::uint64_t offset = 0;
};
/// For memory that is not empty.
CommonAddress common_address(const Location& location) noexcept;

/// Gives a recording's temporaries their places. Any other location stays, a default one included.
class Relocation {
 public:
  virtual Location operator()(Location location) const noexcept = 0;

 protected:
  ~Relocation() = default;
};

/// `count` rows of `bytes` each, `pitch` apart. A plain range is one row.
struct Span {
  Location start;
  std::uint64_t bytes = 0, count = 1, pitch = 0;

  [[nodiscard]] std::uint64_t extent() const noexcept {
    return count == 0 || bytes == 0 ? 0 : (count - 1) * pitch + bytes;
  }
  [[nodiscard]] bool dense() const noexcept { return count <= 1 || pitch == bytes; }
  /// Whether an unmapped page could lie between two rows.
  [[nodiscard]] bool may_cross_holes() const noexcept {
    return start.region->hole_bytes != 0 && !dense() && pitch - bytes >= start.region->hole_bytes;
  }
  [[nodiscard]] Location row(std::uint64_t index) const noexcept { return start + index * pitch; }
};

/// The bytes from the first of the rows to the last; nullopt if they are beyond 64 bits.
std::optional<std::uint64_t> checked_extent(std::uint64_t count, std::uint64_t bytes,
                                            std::uint64_t pitch) noexcept;

/// Whether any byte is in both, even through two buffers over the same memory.
bool overlap(const Span& left, const Span& right) noexcept;

}  // namespace oarlock::detail
