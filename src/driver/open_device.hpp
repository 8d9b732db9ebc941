#pragma once

#include <atomic>
#include <string_view>

#include <oarlock/function.hpp>

#include "base/locks.hpp"
#include "driver/backend.hpp"
#include "driver/host.hpp"

namespace oarlock::driver {

/// Checked calls into a backend's table, for one open device. Hold no lock around them: they may
/// block, and run `on_lost`.
///
///     device.call(&OarlockBackend::map, allocation, offset, bytes, piece_bytes);
class OpenDevice {
 public:
  template <class Result, class... Params>
  using Entry = Result (*OarlockBackend::*)(void*, Params...);

  /// `id` must outlive this. `on_lost` runs once, when a call first reports a sticky fault.
  OpenDevice(Backend& backend, int index, std::string_view id, Function<void()> on_lost);
  OpenDevice(const OpenDevice&) = delete;
  OpenDevice& operator=(const OpenDevice&) = delete;
  ~OpenDevice();
  void close() noexcept;

  [[nodiscard]] Backend& backend() const noexcept { return backend_; }
  [[nodiscard]] const OarlockBackend& table() const noexcept { return backend_.table(); }
  [[nodiscard]] void* handle() const noexcept { return handle_; }
  /// The sticky fault, or null.
  [[nodiscard]] const Error* lost() const noexcept { return lost_.load(std::memory_order_acquire); }

  /// False if the entry is missing or declines. Throws its failure.
  template <class... Params, class... Args>
  [[nodiscard]] bool try_call(Entry<OarlockStatus, Params...> entry, Args... args) {
    OARLOCK_ASSERT(base::HeldLocks::none_from(base::Rank::stream));
    const auto function = table().*entry;
    if (function == nullptr) return false;
    backend_.check_callable(id_);
    if (const Error* fault = lost()) throw Error(*fault);
    const base::HeldLog held_log;
    const OarlockStatus status = function(handle_, args...);
    if (status != OARLOCK_OK && status != OARLOCK_DECLINED) throw_failure(status);
    return status == OARLOCK_OK;
  }

  /// As try_call, but ErrorCode::unsupported in place of false.
  template <class... Params, class... Args>
  void call(Entry<OarlockStatus, Params...> entry, Args... args) {
    if (!try_call(entry, args...)) throw_unsupported();
  }

  /// For entries that cannot fail, such as those that give something back. They are called on a
  /// lost device too, but not at exit or in a forked child.
  template <class Result, class... Params, class... Args>
  Result call_if_possible(Entry<Result, Params...> entry, Args... args) noexcept {
    OARLOCK_ASSERT(base::HeldLocks::none_from(base::Rank::stream));
    const auto function = table().*entry;
    if (function == nullptr || !backend_.callable()) return Result();
    const base::HeldLog held_log;
    return function(handle_, args...);
  }

 private:
  [[noreturn]] void throw_failure(OarlockStatus status);
  [[noreturn]] void throw_unsupported() const;

  Backend& backend_;
  std::string_view id_;
  void* handle_ = nullptr;
  std::atomic<const Error*> lost_{nullptr};
  Function<void()> on_lost_;
};

}  // namespace oarlock::driver
