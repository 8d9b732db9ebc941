#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "base/free_list.hpp"
#include "base/locks.hpp"
#include "device/internal.hpp"
#include "device/progress.hpp"
#include "memory/location.hpp"

namespace oarlock::detail {

class Reservation;

/// What the race checker remembers of a buffer.
class BufferHistory {
 public:
  /// The buffer has gone, so this destroys itself. Unless the memory is known to be `freed`, other
  /// buffers over it keep its past.
  virtual void forget(bool freed) noexcept = 0;

 protected:
  ~BufferHistory() = default;
};

/// While checking() is on, told of each buffer whose memory the program could adopt: one that was
/// adopted, or whose address was asked for. The caller has a pin.
using AddressWatcher = void (*)(BufferRecord& record) noexcept;
inline std::atomic<AddressWatcher> address_watcher{nullptr};

/// Where a buffer's memory came from: a pool, or an adoption.
class MemorySource {
 public:
  /// The Buffer has gone. The memory is busy until `record.stream` completes `tick` and each of
  /// `record.uses` is complete. Must not block, call the driver or throw, and ends by calling
  /// record.recycle(). Not called in a forked child for an inherited buffer.
  virtual void release(BufferRecord& record, order::Tick tick) noexcept = 0;
  /// Called before release, for a buffer that the race checker knows.
  virtual void dispose_of(BufferHistory& history) noexcept { history.forget(/*freed=*/true); }
  /// Null unless other processes can open the memory.
  [[nodiscard]] virtual const Ticket* ticket() const noexcept { return nullptr; }

 protected:
  ~MemorySource() = default;
};

/// What a Buffer owns and its Views point at. Records are reused but never freed, so a stale View
/// can always be told by its generation.
struct alignas(64) BufferRecord : base::FreeNode {
  // Set by the source before own(), and fixed until release.
  Location location;  ///< Has a region even when `size` is 0.
  std::size_t size = 0;
  MemorySource* source = nullptr;  ///< It keeps itself, `stream` and the region alive.
  void* block = nullptr;           ///< The source's own.
  Progress* stream = nullptr;
  order::Tick fence = 0;  ///< The memory's previous owner is done once `stream` completes this.
  Reservation* reservation = nullptr;  ///< Null unless its pages come and go.
  bool read_only = false;
  std::string label;

  /// The last use by each stream but its own. Guarded by `lock` until release.
  std::vector<order::Point> uses;
  base::SpinMutex<base::Rank::fields> lock;

  // For those who lend the buffer: the same for writes alone, and both for its own stream.
  std::vector<order::Point> writes;
  std::atomic<order::Tick> own_use{0}, own_write{0};

  BufferHistory* history = nullptr;  ///< The race checker's, under its lock.

  /// With no uses or reservation, not read-only, and every other field as its last owner left it.
  static BufferRecord& take() {
    auto* spare = static_cast<BufferRecord*>(base::FreeList<BufferRecord>::take());
    return spare != nullptr ? *spare : *new BufferRecord;
  }
  /// Makes it as take() would, for a source that keeps it for its next buffer.
  void clear() noexcept {
    uses.clear();
    read_only = false;
    last_use_ = order::never;
  }
  void recycle() noexcept {
    clear();
    base::FreeList<BufferRecord>::give(this);
  }

  /// The Buffer that owns this record from now on.
  Buffer own() noexcept {
    own_use.store(0, std::memory_order_relaxed);
    own_write.store(0, std::memory_order_relaxed);
    if (stream->adopted()) adopted_stream_ = stream->handle();
    const std::uint64_t state = state_.load(std::memory_order_relaxed) + 1;
    state_.store(state, std::memory_order_release);
    return Internal::wrap(*this, state >> pin_bits, size);
  }

  /// So that the caller, which has a pin, can then note a use without allocating.
  void make_room_for_use(bool write) {
    const std::lock_guard held(lock);
    order::make_room(uses, pins());  // whoever else has a pin may note one first
    if (write) order::make_room(writes, pins());
  }
  void note_use(Progress& other, order::Tick tick) noexcept {
    const std::lock_guard held(lock);
    order::note_use(uses, other, tick, [&] { return other.shared_from_this(); });
  }

  /// A command of any stream names the buffer.
  void note_access(Progress& user, order::Tick tick, bool write) noexcept {
    if (&user == stream) {  // its free follows all the work of that stream anyway
      own_use.store(tick, std::memory_order_relaxed);
      if (write) own_write.store(tick, std::memory_order_relaxed);
      return;
    }
    note_use(user, tick);
    if (!write) return;
    const std::lock_guard held(lock);
    order::note_use(writes, user, tick, [&] { return user.shared_from_this(); });
  }

  /// Half of what the count can hold, since threads that check it at once may each add one.
  static constexpr std::size_t most_pins = 1 << 21;
  [[nodiscard]] std::size_t pins() const noexcept {
    return state_.load(std::memory_order_relaxed) % (std::uint64_t{1} << pin_bits);
  }
  /// Holds off release, unless the Buffer of that generation has gone.
  [[nodiscard]] bool try_pin(std::uint64_t generation) noexcept {
    std::uint64_t state = state_.load(std::memory_order_relaxed);
    while (state >> pin_bits == generation) {
      if (state_.compare_exchange_weak(state, state + 1, std::memory_order_acquire)) return true;
    }
    return false;
  }
  void unpin() noexcept { change(-std::uint64_t{1}); }
  /// The Buffer's own pin goes, and its generation ends.
  void disown() noexcept {
    __builtin_prefetch(&location);  // or its misses would come after that of the atomic operation
    __builtin_prefetch(&label);
    __builtin_prefetch(&writes);
    __builtin_prefetch(&state_, 1);
    __builtin_prefetch(block, 1);
    change((std::uint64_t{1} << pin_bits) - 1);
  }

  /// Drops one of the runtime's own buffers, which its stream does not use after `tick`.
  static void drop_after(Buffer buffer, order::Tick tick) noexcept {
    Internal::record(buffer)->last_use_ = tick;
  }

  // For base::FreeList.
  static constexpr std::size_t most_spare = SIZE_MAX;
  static void discard(FreeNode* /*never*/) noexcept {}

 private:
  static constexpr int pin_bits = 22;

  void change(std::uint64_t delta) noexcept {
    const std::uint64_t state = state_.fetch_add(delta, std::memory_order_acq_rel) + delta;
    if (state << (64 - pin_bits) == 0) release();
  }
  void release() noexcept;

  std::atomic<std::uint64_t> state_{0};  // the generation, then the pins
  order::Tick last_use_ = order::never;
  std::shared_ptr<Progress> adopted_stream_;  // its owner may go on using the buffer there
};

}  // namespace oarlock::detail
