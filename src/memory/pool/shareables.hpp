#pragma once

#include <list>
#include <memory>
#include <vector>

#include "memory/pool/backlog.hpp"
#include "memory/pool/lane.hpp"

namespace oarlock::detail {

struct Wish;

/// A pool's shareable buffers. Another process may hold one's memory for any time, so it never lies
/// in the heap, and goes back to the driver once the buffer's work has ended. The lane counts such
/// a buffer as it does an empty one, which has no block either.
class Shareables {
 public:
  class Piece;
  struct Discard {
    void operator()(Piece* piece) const noexcept;
  };
  using Taken = std::unique_ptr<Piece, Discard>;

  explicit Shareables(PoolState& pool) noexcept : pool_(pool) {}

  /// Throws ErrorCode::unsupported unless the pool can have any.
  void check_possible() const;
  /// Null when everything has been tried.
  Taken take(const Wish& wish, BufferRecord& record);
  /// For a record that its lane has handed out.
  void attach(Taken taken, BufferRecord& record) noexcept;

  /// Gives back those whose work has ended. False if there were none.
  bool collect();
  /// Adds what the freed ones wait for.
  void add_to(Backlog& backlog);
  void for_each_live(Function<void(const BufferRecord&)> visit);

 private:
  using Pieces = std::list<Piece*>;

  PoolState& pool_;
  base::Mutex<base::Rank::fields> mutex_;
  Pieces live_, freed_;
  std::atomic<std::size_t> freed_count_{0};
};

}  // namespace oarlock::detail
