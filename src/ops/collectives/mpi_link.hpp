#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/collectives/mpi.hpp"

namespace oarlock::detail::collectives {

/// One communicator's messages through the MPI plugin, and what it knows of its peers' health.
/// Every rank makes its links in the same order. One thread at a time sends and receives.
class MpiLink final : private Mpi::Reader {
 public:
  /// Each keeps its own order. An operation's first message to a peer is a greeting.
  enum class Channel { greeting, data, result };

  struct Message {
    OarlockMpiRequest request = 0;
    bool pending = false, receiving = false;
    int peer = nobody;
    std::uint64_t greeting = 0;  ///< Which of the peer's it is, from 1, if it is one.
  };

  /// Paces a polling loop that is getting nowhere. Make a new one after progress.
  class Waiter {
   public:
    /// `call` is null while the communicator is being made.
    Waiter(MpiLink& link, const Call* call) noexcept : link_(link), call_(call) {}
    /// Throws if the wait is hopeless or has lasted too long.
    void pause(const Message& awaited);

   private:
    MpiLink& link_;
    const Call* call_;
    std::optional<base::Deadline::Clock::time_point> start_, checked_;
  };

  MpiLink(const Launcher& launcher, Timeout timeout);
  MpiLink(const MpiLink&) = delete;
  MpiLink& operator=(const MpiLink&) = delete;
  /// Tells the peers.
  ~MpiLink();

  [[nodiscard]] int rank() const noexcept;
  [[nodiscard]] int size() const noexcept;
  /// Whether MPI may be called while the program is not inside one of our calls.
  [[nodiscard]] bool thread_safe() const noexcept;

  void send(Message& message, const void* data, std::size_t bytes, int peer, Channel channel);
  void receive(Message& message, void* data, std::size_t capacity, int peer, Channel channel);
  /// Whether it is over, or was never started.
  bool test(Message& message);
  void wait(Message& message, const Call* call);
  /// False if MPI may still use the memory of one of them.
  bool abandon(std::span<Message> messages) noexcept;

  /// For setting up. `capacity` is the same on every rank, and longer text is cut.
  std::vector<std::string> all_gather(std::string_view text, std::size_t capacity);
  /// The same for all ranks of this machine, and for no others.
  static std::string machine();

  /// For a call that a vendor's library carries: counts it as greetings, so that a peer that leaves
  /// without making it is noticed.
  void count(const Call& call);

  /// Tells the peers, unless it is aborted already.
  void abort(const Error& cause) noexcept;
  void throw_if_aborted() const {
    if (aborted_) throw_aborted(*cause_);
  }
  /// Takes in the peers' notices, and looks for dead ones. Returns the cause once aborted.
  const Error* check_peers(const Message* awaited = nullptr) noexcept;
  /// Call this repeatedly while `call` waits for the peer's latest greeting. Aborts if the peer, by
  /// way of others, is waiting for this rank.
  void look_for_circle(const Call& call, int peer);

  /// For making the communicator.
  const base::Deadline start_deadline;

 private:
  struct Peer {
    std::uint64_t greetings_sent = 0, greetings_awaited = 0;
    std::optional<std::uint64_t> greetings_before_leaving;
    int process = 0;                ///< Set if it is on this machine; negative once it has died.
    std::uint64_t asked_about = 0;  ///< The greeting that look_for_circle has been timing.
    std::chrono::milliseconds patience{};
    base::Deadline next_asking;
  };

  void find_neighbours();
  void leave() noexcept;
  [[nodiscard]] int tag(Channel channel) const noexcept;

  // These need the mutex of `mpi_`.
  void read(const Notice& notice) override;
  void say_goodbye() noexcept override;
  void announce(Notice notice) noexcept;
  bool take_cause(const Error& cause) noexcept;
  void give_up(const Error& cause) noexcept;

  Mpi& mpi_;
  const Timeout timeout_;
  std::uint32_t serial_ = 0;
  // Guarded by the mutex of `mpi_`.
  std::vector<Peer> peers_;
  std::map<int, Notice> waiters_;  // by the rank that began each
  std::optional<Error> cause_;
  std::atomic<bool> aborted_{false};
};

/// Keeps memory that MPI may still use until the process ends.
void keep_for_mpi(std::shared_ptr<void> memory) noexcept;

}  // namespace oarlock::detail::collectives
