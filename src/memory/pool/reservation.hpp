#pragma once

#include <condition_variable>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "arena/regions.hpp"
#include "device/task_frame.hpp"
#include "memory/buffer_record.hpp"
#include "memory/pool/run_map.hpp"

namespace oarlock::detail {

class Backlog;
class PoolLane;
class PoolState;
struct Claim;

/// The addresses of one buffer from Pool::reserve, and the pages behind them.
///
/// A page is unmapped, committed or *leaving*: decommitted, but still mapped for the earlier work
/// that named the buffer. The reaper unmaps it once that has ended. A commit before then takes the
/// page back as it is, and later work that touches it is made to wait for that earlier work.
///
/// Its lane counts it as a live buffer, and its pool keeps it until the addresses have gone back.
class Reservation final : public MemorySource, public std::enable_shared_from_this<Reservation> {
 public:
  using Range = arena::Range;

  /// Null where the pool cannot map pages. The caller holds a handle of the pool.
  static BufferRecord* make(PoolState& pool, Progress& stream, std::size_t bytes,
                            const ReserveOptions& options);
  Reservation(PoolState& pool, PoolLane& lane, std::uint64_t page_bytes, std::string_view label);

  const std::uint64_t page_bytes;
  const std::string label;

  // ---- For a caller that has a pin. Ranges count from the start of the buffer. ----

  /// False, with nothing changed, if there is no room, or if it would have to `wait` and may not.
  [[nodiscard]] bool commit(Range bytes, Progress& stream, bool wait);
  [[noreturn]] void throw_out_of_memory(Range bytes);
  /// The pages go after all work so far on `stream` too. Returns their bytes of the buffer.
  Range decommit(Range bytes, Progress& stream);
  [[nodiscard]] std::uint64_t committed_bytes(Range bytes);
  /// Whether any byte of the view is committed.
  [[nodiscard]] bool has_any(View view);

  /// Some bytes that the claim touches and that are not committed. For code in a `task`, pages that
  /// wait for that task before they leave are still there.
  [[nodiscard]] std::optional<Range> missing(const Claim& claim, const TaskFrame* task = nullptr);
  /// The work that may still use pages of the claim from before their last decommit.
  [[nodiscard]] std::vector<order::Point> earlier_users(const Claim& claim,
                                                        const TaskFrame* task = nullptr);

  /// Work has no tick yet when its pages are checked, so a decommit on another thread could not
  /// wait for it. Pages that leave during a hold also wait for the uses that are noted before its
  /// end. Returns a number that is never 0, and that stays the same until pages are decommitted.
  [[nodiscard]] std::uint64_t hold() noexcept;
  void end_hold(std::uint64_t hold) noexcept;

  // ---- For the pool ----

  /// In whole pages; nullopt once the Buffer has gone.
  [[nodiscard]] std::optional<std::uint64_t> bytes_in_use();
  /// Adds what the leaving pages wait for.
  void add_to(Backlog& backlog);
  /// Asks the vendors about that work.
  void poll();
  /// Unmaps the pages whose work has ended, or waits until another thread has.
  void give_back() noexcept;
  /// Waits briefly for holds that are all that keeps some pages. False unless they have ended.
  bool await_holds();

 private:
  /// The pages of one decommit. Each waits for at least what the one before does.
  struct Departure {
    [[nodiscard]] bool work_has_ended() const noexcept;
    [[nodiscard]] bool awaits(const TaskFrame* task) const noexcept;

    std::uint64_t number = 0;
    Range range{};            // it has no page outside this
    std::uint64_t bytes = 0;  // that are still leaving
    std::size_t holds = 0;    // that began before it, and have not ended
    base::Vector<order::Point> after{};
  };
  using SharedDeparture = std::shared_ptr<Departure>;
  using Lock = std::unique_lock<base::Mutex<base::Rank::reservation>>;

  void release(BufferRecord& record, order::Tick tick) noexcept override;

  [[nodiscard]] Range pages_touching(Range bytes) const noexcept;
  [[nodiscard]] bool is_leaving_others(Range pages, const Progress& stream);
  [[nodiscard]] std::vector<Range> unmapped(Range pages);
  bool map(Range pages);
  void unmap(Range pages) noexcept;
  void mark_committed(Range pages) noexcept;
  void send_away(Range pages, order::Tick own_tick, Lock& lock) noexcept;
  void note_users(Departure& departure) noexcept;
  void give_back_after(const Departure& departure, Lock& lock) noexcept;

  const std::shared_ptr<PoolState> pool_;
  PoolLane& lane_;  // these two last only as long as the Buffer
  BufferRecord* record_ = nullptr;
  arena::Region region_;
  std::size_t recorded_stream_ = 0;

  base::Mutex<base::Rank::mapping> mapping_;  // held to map and unmap, which a decommit never does

  Lock::mutex_type mutex_;  // guards the rest
  RunMap<std::monostate> committed_;
  RunMap<std::monostate> stuck_;  // the driver failed to unmap these
  RunMap<SharedDeparture> leaving_;
  RunMap<SharedDeparture> taken_back_;                    // committed while they were leaving
  base::Map<std::uint64_t, SharedDeparture> departures_;  // by number
  std::uint64_t committed_bytes_ = 0, last_number_ = 1;
  order::Tick own_tick_ = 0;  // what the last departure awaits of the buffer's own stream
  std::size_t holds_ = 0;
  bool dropped_ = false;
  std::condition_variable hold_ended_;
};

/// One pool's reservations.
class Reservations {
 public:
  using List = base::Vector<std::shared_ptr<Reservation>>;

  void add(Reservation& reservation);
  void remove(Reservation& reservation) noexcept;
  /// Whether it has pages that are leaving.
  void set_unsettled(Reservation& reservation, bool unsettled) noexcept;

  [[nodiscard]] List all() { return list(all_); }
  [[nodiscard]] List unsettled() { return any_unsettled_ ? list(unsettled_) : List(); }

  /// Reservation::poll and give_back, on each.
  void give_back();
  void add_to(Backlog& backlog);
  bool await_holds();

  std::atomic<std::uint64_t> committed_bytes{0};

 private:
  using Set = base::Map<const Reservation*, std::shared_ptr<Reservation>>;

  List list(const Set& set);

  base::Mutex<base::Rank::fields> mutex_;
  Set all_, unsettled_;
  std::atomic<bool> any_unsettled_{false};
};

}  // namespace oarlock::detail
