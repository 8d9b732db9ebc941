// What an MpiLink knows of its peers: who has left, died, aborted or is waiting.
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <cstdio>

#include "base/format.hpp"
#include "ops/collectives/mpi_link.hpp"

namespace oarlock::detail::collectives {

std::string MpiLink::machine() {
  std::array<char, 64> boot{};
  if (std::FILE* file = std::fopen("/proc/sys/kernel/random/boot_id", "re")) {
    if (std::fread(boot.data(), 1, boot.size() - 1, file) == 0) boot = {};
    std::fclose(file);
  }
  if (boot[0] == '\0') ::gethostname(boot.data(), boot.size() - 1);
  return boot.data();
}

void MpiLink::find_neighbours() {
  struct stat numbering {};
  const bool known = ::stat("/proc/self/ns/pid", &numbering) == 0;
  const std::string here = base::format("{} {} ", machine(), numbering.st_ino);
  const std::vector<std::string> places = all_gather(here + std::to_string(::getpid()), 128);
  const Mpi::Lock lock(mpi_.mutex);
  for (int peer = 0; peer < size(); ++peer) {
    if (!known || !places[peer].starts_with(here)) continue;
    const std::string& place = places[peer];
    std::from_chars(place.data() + here.size(), place.data() + place.size(), peers_[peer].process);
  }
}

void MpiLink::count(const Call& call) {
  const Mpi::Lock lock(mpi_.mutex);
  for (int rank = 0; rank < size(); ++rank) {
    const int times =
        call.involves_all() ? 1 : (call.to == rank ? 1 : 0) + (call.from == rank ? 1 : 0);
    peers_[rank].greetings_sent += times;
    peers_[rank].greetings_awaited += times;
  }
}

void MpiLink::read(const Notice& notice) {
  if (notice.kind == Notice::Kind::left) {
    peers_[notice.rank].greetings_before_leaving = notice.greetings;
  } else if (notice.kind == Notice::Kind::aborted) {
    take_cause({notice.code, notice.text.data()});
  } else if (notice.greetings > peers_[notice.rank].greetings_sent) {
    waiters_[notice.first_waiter] = notice;
  }
}

void MpiLink::announce(Notice notice) noexcept {
  notice.serial = serial_;
  for (int peer = 0; peer < size(); ++peer) {
    if (peer == rank() || peers_[peer].process < 0) continue;
    notice.greetings = peers_[peer].greetings_sent;
    mpi_.post(notice, peer);
  }
  try {
    mpi_.take_notices();
  } catch (const Error&) {
  }
}

void MpiLink::say_goodbye() noexcept {
  if (!aborted_) announce({.kind = Notice::Kind::left});
}

void MpiLink::leave() noexcept {
  const Mpi::Lock lock(mpi_.mutex);
  say_goodbye();
  mpi_.remove(serial_);
}

bool MpiLink::take_cause(const Error& cause) noexcept {
  if (aborted_) return false;
  cause_ = cause;
  aborted_ = true;
  mpi_.peer_was_silent |= cause.code() == ErrorCode::timeout;
  return true;
}

void MpiLink::give_up(const Error& cause) noexcept {
  if (!take_cause(cause)) return;
  Notice notice{.kind = Notice::Kind::aborted, .code = cause.code()};
  notice.set_text(cause.what());
  announce(notice);
}

void MpiLink::abort(const Error& cause) noexcept {
  const Mpi::Lock lock(mpi_.mutex);
  give_up(cause);
}

const Error* MpiLink::check_peers(const Message* awaited) noexcept {
  const Mpi::Lock lock(mpi_.mutex);
  try {
    mpi_.take_notices();
  } catch (...) {
    give_up(failure_of(rank()));
  }
  for (int rank = 0; rank < size(); ++rank) {
    Peer& peer = peers_[rank];
    if (peer.greetings_before_leaving) {
      const std::uint64_t needed = awaited == nullptr      ? peer.greetings_awaited
                                   : awaited->peer == rank ? awaited->greeting
                                                           : 0;
      if (needed > *peer.greetings_before_leaving) {
        give_up(departure(rank));
      }
    } else if (peer.process > 0 && ::kill(peer.process, 0) != 0 && errno == ESRCH) {
      const int process = std::exchange(peer.process, -1);
      mpi_.peer_died = true;
      give_up({ErrorCode::vendor, base::format("rank {} (process {}) has died", rank, process)});
    }
  }
  return aborted_ ? &*cause_ : nullptr;
}

// A notice passes from each waiting rank to the one that it waits for, as long as that one has not
// made the awaited call. If it comes back so, none of them ever will.
void MpiLink::look_for_circle(const Call& call, int peer) {
  const Mpi::Lock lock(mpi_.mutex);
  Peer& awaited = peers_[peer];
  const auto pass_on = [&](Notice notice, const std::string& earlier_sides) {
    notice.greetings = awaited.greetings_awaited;
    notice.set_text(earlier_sides + side_of(rank(), call));
    if (++notice.waiters <= size()) mpi_.post(notice, peer);
  };
  for (const auto& [first, notice] : std::exchange(waiters_, {})) {
    if (notice.greetings <= peers_[notice.rank].greetings_sent) continue;
    if (first == rank()) return give_up(circle(notice.text.data()));
    pass_on(notice, base::format("{}, ", notice.text.data()));
  }
  const bool same_wait =
      std::exchange(awaited.asked_about, awaited.greetings_awaited) == awaited.greetings_awaited;
  if (same_wait && !awaited.next_asking.passed()) return;
  if (same_wait) {
    pass_on({.kind = Notice::Kind::waiting, .serial = serial_, .first_waiter = rank()}, "");
  }
  awaited.patience = same_wait ? 2 * awaited.patience : std::chrono::milliseconds(50);
  awaited.next_asking = base::Deadline(awaited.patience);
}

}  // namespace oarlock::detail::collectives
