#pragma once

#include <memory>
#include <optional>

#include "memory/buffer_record.hpp"
#include "ticket/ticket.hpp"

namespace oarlock::detail {

/// This process's one mapping of some memory that processes share. Every buffer over that memory
/// has the same addresses, so the race checker and the test for overlaps need know nothing more.
class SharedMemory {
 public:
  /// The session's device must have Feature::shareable_memory.
  static std::uint64_t mapped_bytes_for(Session& session, std::uint64_t bytes);
  /// `fields` has the sizes, the alignment and the label.
  static std::shared_ptr<SharedMemory> create(Session& session, TicketFields fields);
  /// The session is of the ticket's device.
  static std::shared_ptr<SharedMemory> open(Session& session, Ticket ticket);

  SharedMemory(Session& session, std::uint64_t mapped_bytes);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  /// Calls the driver.
  ~SharedMemory();

  [[nodiscard]] const Ticket& ticket() const noexcept { return *ticket_; }
  [[nodiscard]] Location start() const noexcept { return {&region_}; }

 private:
  void place(const OarlockAllocation& allocation) noexcept;

  const std::shared_ptr<Session> session_;
  const std::uint64_t mapped_bytes_;
  Region region_;
  std::optional<Ticket> ticket_;
};

/// One buffer over shared memory. It holds the memory until the buffer's work has ended.
class SharedSource : public MemorySource {
 public:
  SharedSource(const SharedSource&) = delete;
  SharedSource& operator=(const SharedSource&) = delete;

  [[nodiscard]] const Ticket* ticket() const noexcept final { return &memory_->ticket(); }
  /// It outlasts the Buffer, since the memory may be opened again while its work is still queued.
  void dispose_of(BufferHistory& history) noexcept final { history_ = &history; }

 protected:
  SharedSource() = default;
  ~SharedSource() { let_go(); }

  /// The history goes first, since the addresses may then come to mean other memory.
  void let_go() noexcept {
    if (history_ != nullptr) std::exchange(history_, nullptr)->forget(/*freed=*/false);
    memory_.reset();
  }

  /// What must complete before the memory may go. The record needs room for one more use.
  static std::vector<order::Point> take_uses(BufferRecord& record, order::Tick tick) noexcept {
    std::vector<order::Point> uses = std::move(record.uses);
    record.uses.clear();
    uses.push_back({record.stream->shared_from_this(), tick});
    return uses;
  }

  std::shared_ptr<SharedMemory> memory_;

 private:
  BufferHistory* history_ = nullptr;
};

}  // namespace oarlock::detail
