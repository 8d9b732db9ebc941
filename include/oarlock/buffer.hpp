#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <type_traits>
#include <utility>

#include <oarlock/device.hpp>
#include <oarlock/function.hpp>
#include <oarlock/parts.hpp>
#include <oarlock/ticket.hpp>
#include <oarlock/types.hpp>

namespace oarlock {

class Stream;

namespace detail {
struct BufferRecord;
}

/// A borrowed byte range of a Buffer. Trivially copyable. Using one whose Buffer is gone, or a
/// default one, throws ErrorCode::invalid_argument; size() and slice() still work.
class OARLOCK_API View {
 public:
  View() noexcept = default;

  [[nodiscard]] Device device() const;
  [[nodiscard]] MemoryKind kind() const;
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// Throws ErrorCode::invalid_argument unless the range lies inside this one.
  [[nodiscard]] View slice(std::size_t offset, std::size_t bytes) const;

  /// The address on the device (on the host for MemoryKind::host). It never moves. Throws
  /// ErrorCode::unsupported where the device lacks Feature::pointers.
  template <class T = void>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(address());
  }

  /// Host memory, or a cpu device's, for the caller's own use. The range must hold whole, aligned
  /// elements. Waits for the memory's previous owner, never for this buffer's own work: with race
  /// checking on, it throws ErrorCode::race unless the caller has waited for conflicting work. A
  /// const T conflicts with writes only.
  template <class T>
  [[nodiscard]] std::span<T> host(SourceLine where = SourceLine::here()) const {
    return {static_cast<T*>(host_address(sizeof(T), alignof(T), !std::is_const_v<T>, where)),
            size_ / sizeof(T)};
  }

  /// Of this range: all of it, unless it is from Pool::reserve. Work of oarlock's own on
  /// uncommitted bytes, and Blocks or Strided that name them, are ErrorCode::invalid_argument at
  /// the call. A kernel may declare a whole reservation.
  [[nodiscard]] std::size_t committed_bytes() const;

  /// The vendor's allocation, and where this range starts in it.
  [[nodiscard]] void* native_memory() const;
  [[nodiscard]] std::size_t native_offset() const;

 private:
  friend class Buffer;
  friend struct detail::Internal;

  void* address() const;
  void* host_address(std::size_t element, std::size_t alignment, bool write,
                     SourceLine where) const;

  detail::BufferRecord* record_ = nullptr;
  std::uint64_t generation_ = 0;
  std::size_t offset_ = 0, size_ = 0;
};

struct AdoptOptions {
  MemoryKind kind = MemoryKind::device;
  /// Runs once, after the Buffer is gone and the last work that named it has ended, on any thread.
  /// It does not run if adopt() throws.
  Function<void()> release{};
  std::string_view label{};
  /// Host memory, a mapped file included, is pinned in place where the vendor can, so that copies
  /// with it are asynchronous and need no staging. It is unpinned before `release` runs.
  bool pin = false;
};

/// Owns memory. Move-only. May be destroyed at any time, on any thread, without blocking: its
/// memory is reused only after all work that named it, and all work on its own stream so far.
class OARLOCK_API Buffer {
 public:
  Buffer() noexcept = default;
  Buffer(Buffer&& other) noexcept : view_(std::exchange(other.view_, {})) {}
  Buffer& operator=(Buffer&& other) noexcept {
    if (this == &other) return *this;
    detail::BufferRecord* const old = view_.record_;
    view_ = other.view_;
    other.view_ = {};
    if (old != nullptr) disown(*old);
    return *this;
  }
  ~Buffer() {
    if (view_.record_ != nullptr) disown(*view_.record_);
  }

  /// Wraps memory owned elsewhere; through a const pointer, it can only be read. Where device
  /// memory has no pointers, `data` is the vendor's allocation.
  [[nodiscard]] static Buffer adopt(const Stream& stream, void* data, std::size_t bytes,
                                    AdoptOptions options = {});
  [[nodiscard]] static Buffer adopt(const Stream& stream, const void* data, std::size_t bytes,
                                    AdoptOptions options = {});

  /// For a buffer that was allocated as shareable, or opened. The memory lasts until every process
  /// has let go of it, even if its maker dies. It is zeroed by now, but this waits for no other
  /// work: share an Event for that.
  [[nodiscard]] Ticket share() const;
  /// The stream's device must be the same physical one, or its peer. The buffer's own device is the
  /// one that has the memory.
  [[nodiscard]] static Buffer open(const Stream& stream, Ticket ticket);

  [[nodiscard]] Device device() const { return view_.device(); }
  [[nodiscard]] MemoryKind kind() const { return view_.kind(); }
  [[nodiscard]] std::size_t size() const noexcept { return view_.size(); }
  [[nodiscard]] std::size_t committed_bytes() const { return view_.committed_bytes(); }
  operator View() const& noexcept { return view_; }
  operator View() const&& = delete;
  [[nodiscard]] View slice(std::size_t offset, std::size_t bytes) const& {
    return view_.slice(offset, bytes);
  }
  View slice(std::size_t offset, std::size_t bytes) const&& = delete;
  template <class T = void>
  [[nodiscard]] T* data() const {
    return view_.data<T>();
  }
  template <class T>
  [[nodiscard]] std::span<T> host(SourceLine where = SourceLine::here()) const& {
    return view_.host<T>(where);
  }

 private:
  friend struct detail::Internal;

  static void disown(detail::BufferRecord& record) noexcept;

  View view_;
};

/// Memory that an operation uses.
struct Access {
  View view;
  bool write = false;  ///< A write may also read.
  SourceLine where{};
  Part part{};
};

/// A parameter type only: anything that converts to a View, with the line that passed it.
struct ViewHere {
  ViewHere(View view = {}, SourceLine where = SourceLine::here()) noexcept
      : view(view), where(where) {}
  template <std::convertible_to<View> Source>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a ViewHere does not convert.
  ViewHere(Source&& source, SourceLine where = SourceLine::here()) noexcept(
      std::is_nothrow_convertible_v<Source, View>)
      : view(std::forward<Source>(source)), where(where) {}

  View view;
  SourceLine where;
};

[[nodiscard]] inline Access reads(ViewHere view) noexcept { return {view.view, false, view.where}; }
[[nodiscard]] inline Access writes(ViewHere view) noexcept { return {view.view, true, view.where}; }

/// The work gets the whole view's address, and promises to touch only this part.
[[nodiscard]] inline Access reads(ViewHere view, const Blocks& part) noexcept {
  return {view.view, false, view.where, part};
}
[[nodiscard]] inline Access writes(ViewHere view, const Blocks& part) noexcept {
  return {view.view, true, view.where, part};
}
[[nodiscard]] inline Access reads(ViewHere view, Strided part) noexcept {
  return {view.view, false, view.where, part};
}
[[nodiscard]] inline Access writes(ViewHere view, Strided part) noexcept {
  return {view.view, true, view.where, part};
}

/// A parameter type only: braces, or any contiguous range of Access.
class Accesses {
 public:
  Accesses() noexcept = default;
  Accesses(std::initializer_list<Access> accesses) noexcept
      : items_(accesses.begin(), accesses.size()) {}
  template <std::ranges::contiguous_range Range>
  Accesses(const Range& accesses) noexcept
      : items_(std::ranges::data(accesses), std::ranges::size(accesses)) {}
  Accesses(const Accesses&) = delete;
  Accesses& operator=(const Accesses&) = delete;

  [[nodiscard]] std::span<const Access> items() const noexcept { return items_; }

 private:
  std::span<const Access> items_;
};

struct AllocateOptions {
  std::size_t alignment = 0;  ///< A power of two; never less than 256 or the device's own.
  std::string_view label{};   ///< Shown in memory reports, traces and race reports. Copied.
  bool wait = true;           ///< If false, it fails where it would have waited for other work.
  bool shareable = false;     ///< Memory of its own, zeroed, that Buffer::share can export.
};

}  // namespace oarlock
