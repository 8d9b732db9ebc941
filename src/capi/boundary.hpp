// What every C function does on the way in and out: null checks, size-tagged structs, and statuses.
#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include <oarlock/oarlock.h>
#include <oarlock/error.hpp>
#include <oarlock/types.hpp>

namespace oarlock::capi {

/// Keeps the exception being handled as the thread's last error.
OarlockStatus keep_error(const char* function) noexcept;

template <class Body>
OarlockStatus guarded(Body&& body, const char* function = __builtin_FUNCTION()) noexcept {
  try {
    body();
    return OARLOCK_OK;
  } catch (...) {
    return keep_error(function);
  }
}

/// Runs a user's C function, and throws its status, with the message that it left, unless it is OK.
class CallbackScope {
 public:
  CallbackScope() noexcept;
  void finish(OarlockStatus status) const;

 private:
  std::uint64_t errors_before_;
};

/// What oarlock_set_source_line gave, once. Otherwise no line, since ours would mislead.
SourceLine callers_line() noexcept;

[[noreturn]] void throw_null(const char* name);

template <class T>
T* not_null(T* pointer, const char* name) {
  if (pointer == nullptr) throw_null(name);
  return pointer;
}

/// The argument, which must not be null.
#define OARLOCK_NEED(argument) ::oarlock::capi::not_null(argument, #argument)
/// The array, which may be null only if it is empty.
#define OARLOCK_SPAN(items, count) std::span((count) == 0 ? (items) : OARLOCK_NEED(items), count)

inline std::string_view or_empty(const char* text) noexcept { return text != nullptr ? text : ""; }

/// A copy that lasts for ever. Only for texts of which a process sees few.
const char* lasting(std::string_view text);

inline Timeout timeout_from(std::int64_t nanoseconds) noexcept {
  return nanoseconds < 0 ? Timeout() : std::chrono::nanoseconds(nanoseconds);
}

[[noreturn]] void throw_bad_enum(std::int64_t value, int least, int most, const char* type);

template <class Enum>
Enum enum_from(std::int64_t value, Enum first, Enum last, const char* type) {
  const auto least = static_cast<int>(first);
  const auto most = static_cast<int>(last);
  if (value < least || value > most) throw_bad_enum(value, least, most, type);
  return static_cast<Enum>(value);
}

void read_sized(const void* theirs, void* ours, std::size_t our_size, std::size_t least_size);
void check_sized(const void* theirs, std::size_t least_size);
void write_sized(void* theirs, const void* ours, std::size_t our_size) noexcept;

/// The size that a struct had in the first release. Specialise it when the struct grows.
template <class Struct>
inline constexpr std::size_t first_size = sizeof(Struct);
template <>
inline constexpr std::size_t first_size<OarlockDeviceInfo> = offsetof(OarlockDeviceInfo, warp_size);
template <>
inline constexpr std::size_t first_size<OarlockAdoptOptions> = offsetof(OarlockAdoptOptions, pin);
template <>
inline constexpr std::size_t first_size<OarlockAllocateOptions> = offsetof(OarlockAllocateOptions,
                                                                           no_wait);
template <>
inline constexpr std::size_t first_size<OarlockCpu> = offsetof(OarlockCpu, max_khz);
template <>
inline constexpr std::size_t first_size<OarlockPoolStats> = offsetof(OarlockPoolStats,
                                                                     pending_bytes);
template <>
inline constexpr std::size_t first_size<OarlockMemoryInfo> = offsetof(OarlockMemoryInfo,
                                                                      page_bytes);
template <>
inline constexpr std::size_t first_size<OarlockPoolOptions> = offsetof(OarlockPoolOptions,
                                                                       guaranteed_bytes);
template <>
inline constexpr std::size_t first_size<OarlockMatrix> = offsetof(OarlockMatrix, batch);
template <>
inline constexpr std::size_t first_size<OarlockGemmOptions> = offsetof(OarlockGemmOptions, label);

/// The caller's struct, of whatever release, as ours; all zero for null.
template <class Struct>
Struct read(const Struct* theirs) {
  Struct ours{};
  if (theirs != nullptr) read_sized(theirs, &ours, sizeof ours, first_size<Struct>);
  return ours;
}

/// Fills as much of the caller's struct as both know, and zeroes the rest.
template <class Struct>
void write(Struct* theirs, const Struct& ours) {
  check_sized(theirs, first_size<Struct>);
  write_sized(theirs, &ours, sizeof ours);
}

template <class Item, class List, class Convert>
void write_list(Item* items, std::size_t capacity, std::size_t* count, const List& list,
                Convert convert) {
  const std::span<Item> room = OARLOCK_SPAN(items, capacity);
  *OARLOCK_NEED(count) = list.size();
  std::transform(list.begin(), list.begin() + std::min(capacity, list.size()), room.begin(),
                 convert);
}

/// A callback's data, released once.
class UserData {
 public:
  UserData(void* data, OarlockRelease release) noexcept : data_(data), release_(release) {}
  UserData(UserData&& other) noexcept
      : data_(other.data_), release_(std::exchange(other.release_, nullptr)) {}
  UserData& operator=(UserData&&) = delete;
  ~UserData() {
    if (release_ != nullptr) release_(data_);
  }

  [[nodiscard]] void* get() const noexcept { return data_; }

 private:
  void* data_;
  OarlockRelease release_;
};

}  // namespace oarlock::capi
