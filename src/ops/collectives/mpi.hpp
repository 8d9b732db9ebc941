#pragma once

#include <array>
#include <list>
#include <map>
#include <vector>

#include "base/deadline.hpp"
#include "base/process.hpp"
#include "mpi/plugin.h"
#include "ops/collectives/call.hpp"
#include "ops/collectives/launcher.hpp"

namespace oarlock::detail::collectives {

/// What one rank tells another about a link, outside its operations.
struct Notice {
  enum class Kind : std::int32_t { left, aborted, waiting };

  Kind kind = Kind::left;
  std::uint32_t serial = 0;
  std::int32_t rank = 0;
  ErrorCode code = ErrorCode::vendor;
  std::uint64_t greetings = 0;  ///< Sent before leaving, or awaited.
  std::int32_t first_waiter = nobody, waiters = 0;
  bool peer_died = false;  ///< Which ranks on other machines cannot see for themselves.
  std::array<char, 1000> text{};

  void set_text(std::string_view from) { text[from.copy(text.data(), text.size() - 1)] = '\0'; }
};

/// The process's use of MPI: its start and end, and the notices of all links. Never destroyed.
class Mpi {
 public:
  using Lock = std::lock_guard<base::Mutex<base::Rank::mpi>>;
  static constexpr int notice_tag = 0, channel_count = 3;

  /// Its calls are made under the mutex.
  class Reader {
   public:
    virtual void read(const Notice& notice) = 0;
    /// The last chance to post.
    virtual void say_goodbye() noexcept = 0;

   protected:
    ~Reader() = default;
  };

  /// Loads the plugin, and initialises MPI unless the program has. If the other ranks are too late
  /// for that, it goes on in the background, and a later call waits for it again.
  static Mpi& started(const Launcher& launcher, Timeout timeout);

  [[nodiscard]] bool inherited() const { return generation_ != base::fork_generation(); }

  // The rest need the mutex.

  template <class... Params, class... Args>
  void call(int (*OarlockMpi::*entry)(Params...), Args... args) const {
    const int error = finalized ? OARLOCK_MPI_FINALIZED : (plugin.*entry)(args...);
    if (error != 0) raise(error);
  }

  /// Returns the link's serial number, which is the same on every rank.
  std::uint32_t add(Reader& link);
  void remove(std::uint32_t serial) noexcept { links_.erase(serial); }
  void post(Notice notice, int peer) noexcept;
  /// Also sends ours on their way.
  void take_notices();

  const OarlockMpi& plugin;
  OarlockMpiWorld world{};
  base::Mutex<base::Rank::mpi> mutex;
  bool ready = false, finalized = false, peer_died = false, peer_was_silent = false;

 private:
  enum class Stage { initializing, initialized, running, finalizing, over };
  struct Posted {
    Notice notice;
    OarlockMpiRequest request = 0;
  };

  Mpi(const OarlockMpi& table, const Launcher& launcher);
  void initialize_and_finalize();
  void start(Timeout timeout);
  void on_finalizing() noexcept;
  void finalize_at_exit() noexcept;
  [[noreturn]] void raise(int error) const;
  bool is_done(Posted& posted) const;
  void deliver(Notice notice);

  const std::uint32_t generation_ = base::fork_generation();
  Stage stage_ = Stage::initialized;
  std::condition_variable staged_;
  int initialization_error_ = 0;
  std::uint32_t next_serial_ = 0;
  std::map<std::uint32_t, Reader*> links_;
  std::vector<Notice> early_;  // for links that this rank has yet to make
  std::list<Posted> outbox_;
  Posted inbox_;
  bool listening_ = false;
};

}  // namespace oarlock::detail::collectives
