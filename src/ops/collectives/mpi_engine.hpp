#pragma once

#include <array>
#include <memory>
#include <vector>

#include "ops/collectives/engine.hpp"
#include "ops/collectives/mpi_link.hpp"

namespace oarlock::detail::collectives {

/// Carries data as MPI messages, in pieces, two rounds of them at a time.
///
/// MPI sees only this engine's own staging memory. A message to or from a peer that has stopped
/// cannot be taken back, and the program must be free to reuse its buffers after a timeout.
class MpiEngine final : public Engine {
 public:
  using Message = MpiLink::Message;

  /// What a slot is for. There is one of each for every rank and for odd and even rounds.
  enum Use { outgoing, incoming, shared, use_count };

  /// Staging for one message: room for a Call, then a piece of data.
  struct Slot {
    Location data;
    [[nodiscard]] std::byte* header() const { return data.address() - header_bytes; }
  };
  static constexpr std::size_t header_bytes = 64;

  /// `all_on_host` says whether every rank's device memory is host memory.
  MpiEngine(Session& session, std::unique_ptr<MpiLink> peers, Timeout timeout, bool all_on_host);
  ~MpiEngine() override;

  std::string_view name() const noexcept override { return "mpi"; }
  order::Tick enqueue(LiveStream& stream, const Request& request, Claims& claims) override;
  void await_if_needed(LiveStream& stream, order::Tick tick) override;
  void abort(const Error& cause) noexcept override { link->abort(cause); }

  [[nodiscard]] Slot slot(Use use, std::uint64_t round, int peer) const;
  /// The message that fills or empties a peer's slot.
  Message& message(Use use, std::uint64_t round, int peer) {
    return messages_[index(use, round, peer)];
  }
  /// The one that takes this rank's own shared slot to a peer.
  Message& sharing(std::uint64_t round, int peer) {
    return messages_[index(outgoing, 0, size) + 2 * static_cast<std::size_t>(peer) + round % 2];
  }
  /// Aborts with the exception being handled, takes back what it can, and throws.
  [[noreturn]] void fail_operation();
  [[noreturn]] void disagree(const Call& mine, int peer, const Call& theirs);

  /// What is left of a peer's send, receive or exchange, once our last operation took its part.
  struct Offer {
    Call call;
    bool sends = false, receives = false;
    [[nodiscard]] bool open() const { return sends || receives; }
  };

  const std::unique_ptr<MpiLink> link;
  const std::uint64_t piece_bytes;
  std::vector<Offer> offers;

 private:
  struct Staging;

  [[nodiscard]] std::size_t index(Use use, std::uint64_t round, int peer) const {
    return (static_cast<std::size_t>(peer) * use_count + use) * 2 + round % 2;
  }

  std::vector<Message> messages_;
  std::shared_ptr<Staging> staging_;
};

/// One operation that involves every rank. Each rank sends to every other in the first round, so
/// all learn of a disagreement.
class MpiRounds {
 public:
  MpiRounds(MpiEngine& engine, const Request& request);

  /// Whether the first round is the only one.
  [[nodiscard]] bool is_short() const { return rounds_ == 1 && !in_shares_; }
  void start(Work& work) { post(work, 0); }
  /// Whether the first round's messages are all over.
  bool poll();
  void finish(Work& work);

 private:
  struct Range {
    std::uint64_t offset = 0, bytes = 0;
  };

  [[nodiscard]] Range share(std::uint64_t round, int owner) const;
  [[nodiscard]] Range piece(std::uint64_t round, int sender, int receiver) const;
  void post(Work& work, std::uint64_t round);
  void await(std::uint64_t round);
  void combine(Work& work, std::uint64_t round, Location result);
  void take(Work& work, std::uint64_t round);
  void give_share(Work& work, std::uint64_t round);
  void take_shares(Work& work, std::uint64_t round);

  MpiEngine& engine_;
  MpiLink& link_;
  const Request& request_;
  const int rank_, size_;
  const std::uint64_t bytes_;  // of the smaller side
  /// Each rank makes one share of a round's result and gives it to the others, so that no rank
  /// moves more than twice the data, however many there are.
  const bool in_shares_;
  const std::uint64_t round_bytes_, rounds_;
};

/// Fills a slot that only a peer will read.
void stage_for_peer(Work& work, Location slot, Location source, std::uint64_t bytes);

/// A send, a receive or an exchange.
void run_pairwise(MpiEngine& engine, const Request& request, Work& work);

}  // namespace oarlock::detail::collectives
