#include "ops/collectives/mpi_link.hpp"

#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <list>
#include <map>
#include <thread>

#include "base/dynamic_library.hpp"
#include "base/interrupt.hpp"
#include "base/log.hpp"
#include "base/process.hpp"
#include "base/settings.hpp"
#include "base/thread.hpp"

namespace oarlock::detail::collectives {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr int notice_tag = 0, channel_count = 3;

int number_in(std::string_view text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

const OarlockMpi& load_mpi_plugin(const Launcher& launcher) try {
  const auto library = base::DynamicLibrary::open(
      {.variable = "OARLOCK_MPI_LIBRARY",
       .names = {base::own_folder() + "/liboarlock_mpi.so"},
       .remedy = "build and install oarlock where the launcher's MPI is installed"});
  decltype(&oarlock_mpi_1) table = nullptr;
  library.require(table, {"oarlock_mpi_1"});
  return *table();
} catch (const Error& error) {
  base::fail(error.code(),
             "a launcher started this process ({} is set), which needs the MPI plugin: {}",
             launcher.variable, error.what());
}

// MPI_Init waits for every rank and cannot be given up, so a caller that may be interrupted leaves
// it to another thread.
void initialize_interruptibly(const OarlockMpi& plugin) {
  static std::atomic<bool> over{false};
  static const bool elsewhere =
      base::interruptible() && base::start_thread("oarlock-mpi", [&plugin] {
        plugin.initialize();
        over = true;
      });
  while (elsewhere && !over) {
    if (base::interrupted()) base::throw_interrupted("the other ranks to start MPI");
    std::this_thread::sleep_for(milliseconds(1));
  }
}

}  // namespace

/// The process's use of MPI. Never destroyed.
class Mpi {
 public:
  using Lock = std::lock_guard<std::mutex>;

  static Mpi& started(const Launcher& launcher) {
    if (instance != nullptr && instance.load()->inherited()) {
      base::fail(ErrorCode::forked,
                 "MPI was started before this process was forked; use it in the parent only");
    }
    static const OarlockMpi& plugin = load_mpi_plugin(launcher);
    initialize_interruptibly(plugin);
    static Mpi& mpi = *new Mpi(plugin);
    if (launcher.size && *launcher.size != mpi.world.size) {
      base::fail(
          ErrorCode::unsupported,
          "{} says that there are {} ranks, but MPI sees {}; use the launcher of the MPI that "
          "the plugin was built against, or give srun --mpi=pmix",
          launcher.variable, *launcher.size, mpi.world.size);
    }
    return mpi;
  }

  [[nodiscard]] bool inherited() const { return generation_ != base::fork_generation(); }

  // The rest need the mutex.

  template <class... Params, class... Args>
  void call(int (*OarlockMpi::*entry)(Params...), Args... args) const {
    if (finalized) throw_finalized();
    const int error = (plugin.*entry)(args...);
    if (error == 0) return;
    if (error == OARLOCK_MPI_FINALIZED) throw_finalized();
    std::array<char, 256> text{};
    plugin.describe(error, text.data(), text.size());
    throw Error(ErrorCode::vendor, base::format("MPI gave {}: {}", error, text.data()), error);
  }

  void add(MpiLink& link) {
    if (next_serial_ >= static_cast<std::uint32_t>(world.largest_tag / channel_count)) {
      base::fail(ErrorCode::unsupported,
                 "this MPI has tags for {} communicators in one run; keep and reuse them",
                 next_serial_);
    }
    link.serial_ = next_serial_++;
    links_[link.serial_] = &link;
    for (const Notice& notice : std::exchange(early_, {})) deliver(notice);
  }

  void remove(MpiLink& link) noexcept {
    if (!link.aborted_) announce(link);
    links_.erase(link.serial_);
  }

  void abort(MpiLink& link, const Error& cause, bool tell_peers) noexcept {
    if (link.aborted_) return;
    link.cause_ = cause;
    link.aborted_ = true;
    peer_was_silent_ |= cause.code() == ErrorCode::timeout;
    if (tell_peers) announce(link);
  }

  void take_notices() {
    outbox_.remove_if([&](Posted& posted) { return is_done(posted); });
    for (;;) {
      if (!std::exchange(listening_, true)) {
        call(&OarlockMpi::receive, &inbox_.notice, static_cast<int>(sizeof(Notice)),
             OARLOCK_MPI_ANY_RANK, notice_tag, &inbox_.request);
      }
      if (!is_done(inbox_)) return;
      listening_ = false;
      deliver(inbox_.notice);
    }
  }

  const OarlockMpi& plugin;
  OarlockMpiWorld world{};
  std::mutex mutex;
  bool ready = false, finalized = false, peer_died = false;

 private:
  /// A rank's last word on one link: that it has left, or why the link is aborted.
  struct Notice {
    std::uint32_t serial = 0;
    std::int32_t rank = 0, error_code = 0;  // 0 for leaving
    std::uint64_t greetings = 0;
    std::array<char, 1000> cause{};
    bool peer_died = false;  // which ranks on other machines cannot see for themselves
  };

  struct Posted {
    Notice notice;
    OarlockMpiRequest request = 0;
  };

  explicit Mpi(const OarlockMpi& table) : plugin(table) {
    call(&OarlockMpi::start, &world, [] { instance.load()->on_finalizing(); });
    instance = this;
    if (world.initialized_here != 0) std::atexit([] { instance.load()->finalize_at_exit(); });
    base::arm_exit_hook();
  }

  [[noreturn]] static void throw_finalized() {
    base::fail(ErrorCode::invalid_argument,
               "MPI has been finalised; finish with communicators before MPI_Finalize");
  }

  bool is_done(Posted& posted) const {
    int done = 0;
    call(&OarlockMpi::test, &posted.request, &done);
    return done != 0;
  }

  void deliver(Notice notice) {
    peer_died |= notice.peer_died;
    const auto found = links_.find(notice.serial);
    if (found == links_.end()) {
      if (notice.serial >= next_serial_) early_.push_back(notice);
    } else if (notice.error_code == 0) {
      found->second->peers_[notice.rank].greetings_before_leaving = notice.greetings;
    } else {
      notice.cause.back() = '\0';
      abort(*found->second, {static_cast<ErrorCode>(notice.error_code), notice.cause.data()},
            false);
    }
  }

  void announce(const MpiLink& link) noexcept {
    if (!ready || finalized) return;
    Notice notice{link.serial_, world.rank};
    notice.peer_died = peer_died;
    if (link.cause_) {
      notice.error_code = static_cast<std::int32_t>(link.cause_->code());
      std::snprintf(notice.cause.data(), notice.cause.size(), "%s", link.cause_->what());
    }
    for (int peer = 0; peer < world.size; ++peer) {
      if (peer == world.rank || link.peers_[peer].process < 0) continue;
      notice.greetings = link.peers_[peer].greetings_sent;
      Posted& posted = outbox_.emplace_back(Posted{notice});
      if (plugin.send(&posted.notice, sizeof notice, peer, notice_tag, &posted.request) != 0) {
        outbox_.pop_back();
      }
    }
    try {
      take_notices();  // which also sends ours on their way
    } catch (const Error&) {
    }
  }

  void on_finalizing() noexcept {
    const Lock lock(mutex);
    for (const auto& link : links_) {
      if (!link.second->aborted_) announce(*link.second);
    }
    for (Posted& posted : outbox_) plugin.abandon(&posted.request, 0);
    if (listening_) plugin.abandon(&inbox_.request, 1);
    finalized = true;
  }

  // MPI_Finalize waits for every rank, so not for a dead one, and not for ever for a silent one.
  void finalize_at_exit() noexcept {
    if (inherited()) return;
    std::unique_lock lock(mutex);
    if (finalized || peer_died) return;
    const bool bounded = peer_was_silent_;
    lock.unlock();
    static std::atomic<bool> over{false};
    const auto finalize = [this] {
      plugin.finalize();
      over = true;
    };
    if (!bounded || !base::start_thread("oarlock-mpi", finalize)) return finalize();
    const base::Deadline deadline(std::chrono::seconds(20));
    while (!over && !deadline.passed()) std::this_thread::sleep_for(milliseconds(1));
  }

  static inline std::atomic<Mpi*> instance{nullptr};

  const std::uint32_t generation_ = base::fork_generation();
  std::uint32_t next_serial_ = 0;
  std::map<std::uint32_t, MpiLink*> links_;
  std::vector<Notice> early_;  // for links that this rank has yet to make
  std::list<Posted> outbox_;
  Posted inbox_;
  bool listening_ = false, peer_was_silent_ = false;
};

std::optional<Launcher> Launcher::find() {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"}) {
    if (const auto size = base::setting(variable)) return Launcher{variable, number_in(*size)};
  }
  // An interactive shell is a step of one task, and MPI may refuse to start in it.
  if (const auto tasks = base::setting("SLURM_STEP_NUM_TASKS"); tasks && number_in(*tasks) > 1) {
    return Launcher{"SLURM_STEP_NUM_TASKS", number_in(*tasks)};
  }
  for (const char* variable : {"PMIX_RANK", "PMI_RANK"}) {
    if (base::setting(variable)) return Launcher{variable, std::nullopt};
  }
  return std::nullopt;
}

void MpiLink::Waiter::pause(const Message& awaited) {
  link_.throw_if_aborted();
  const auto now = base::Deadline::Clock::now();
  if (!start_) start_ = checked_ = now;
  const auto waited = now - *start_;
  if (waited < microseconds(20)) return;
  if (now - *checked_ > milliseconds(1)) {
    checked_ = now;
    if (link_.check_peers(&awaited) != nullptr) return;
    if (base::exiting()) link_.abort(departure(link_.rank()));
    if (base::interrupted()) {
      link_.abort(interruption(link_.rank()));
      base::throw_interrupted("the other ranks");
    }
    if (link_.timeout_ && waited > *link_.timeout_) {
      link_.abort(timed_out(link_.rank(), awaited.peer, *link_.timeout_));
    }
  }
  // MPI moves data only while it is polled, so sleep only once the peer is clearly elsewhere.
  if (waited < milliseconds(10)) return static_cast<void>(::sched_yield());
  std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 128, microseconds(500)));
}

MpiLink::MpiLink(const Launcher& launcher, Timeout timeout)
    : mpi_(Mpi::started(launcher)), timeout_(timeout), peers_(mpi_.world.size) {
  std::unique_lock lock(mpi_.mutex);
  mpi_.add(*this);
  lock.unlock();
  try {
    for (Waiter waiter(*this);; waiter.pause({})) {
      const Mpi::Lock held(mpi_.mutex);
      int ready = 0;
      mpi_.call(&OarlockMpi::is_ready, &ready);
      mpi_.ready = ready != 0;
      if (mpi_.ready) break;
    }
    find_neighbours();
  } catch (...) {
    lock.lock();
    mpi_.remove(*this);
    throw;
  }
}

MpiLink::~MpiLink() {
  if (mpi_.inherited()) return;
  const Mpi::Lock lock(mpi_.mutex);
  mpi_.remove(*this);
}

int MpiLink::rank() const noexcept { return mpi_.world.rank; }
int MpiLink::size() const noexcept { return mpi_.world.size; }
bool MpiLink::thread_safe() const noexcept { return mpi_.world.thread_safe != 0; }

int MpiLink::tag(Channel channel) const noexcept {
  return notice_tag + 1 + static_cast<int>(serial_) * channel_count + static_cast<int>(channel);
}

void MpiLink::send(Message& message, const void* data, std::size_t bytes, int peer,
                   Channel channel) {
  const Mpi::Lock lock(mpi_.mutex);
  OarlockMpiRequest request = 0;
  mpi_.call(&OarlockMpi::send, data, static_cast<int>(bytes), peer, tag(channel), &request);
  if (channel == Channel::greeting) ++peers_[peer].greetings_sent;
  message = {request, true, false, peer};
}

void MpiLink::receive(Message& message, void* data, std::size_t capacity, int peer,
                      Channel channel) {
  const Mpi::Lock lock(mpi_.mutex);
  OarlockMpiRequest request = 0;
  mpi_.call(&OarlockMpi::receive, data, static_cast<int>(capacity), peer, tag(channel), &request);
  message = {request, true, true, peer,
             channel == Channel::greeting ? ++peers_[peer].greetings_awaited : 0};
}

bool MpiLink::test(Message& message) {
  if (!message.pending) return true;
  const Mpi::Lock lock(mpi_.mutex);
  int done = 0;
  mpi_.call(&OarlockMpi::test, &message.request, &done);
  message.pending = done == 0;
  return done != 0;
}

void MpiLink::wait(Message& message) {
  for (Waiter waiter(*this); !test(message);) waiter.pause(message);
}

bool MpiLink::abandon(std::span<Message> messages) noexcept {
  const Mpi::Lock lock(mpi_.mutex);
  bool released = true;
  for (Message& message : messages) {
    if (!std::exchange(message.pending, false)) continue;
    released &= !mpi_.finalized && mpi_.plugin.abandon(&message.request, message.receiving) != 0;
  }
  return released;
}

std::vector<std::string> MpiLink::all_gather(std::string_view text, std::size_t capacity) {
  const auto ranks = static_cast<std::size_t>(size());
  std::uint32_t length = std::min(text.size(), capacity);
  const std::size_t stride = sizeof length + capacity;
  const auto memory = std::make_shared<std::vector<char>>(ranks * stride);
  const auto slot = [&](std::size_t owner) { return memory->data() + owner * stride; };
  std::memcpy(slot(rank()), &length, sizeof length);
  text.copy(slot(rank()) + sizeof length, length);

  std::vector<Message> messages(2 * ranks);
  try {
    for (int peer = 0; peer < size(); ++peer) {
      if (peer == rank()) continue;
      receive(messages[peer], slot(peer), stride, peer, Channel::greeting);
      send(messages[ranks + peer], slot(rank()), sizeof length + length, peer, Channel::greeting);
    }
    for (Message& message : messages) wait(message);
  } catch (...) {
    if (!abandon(messages)) keep_for_mpi(memory);
    throw;
  }
  std::vector<std::string> texts;
  for (std::size_t owner = 0; owner < ranks; ++owner) {
    std::memcpy(&length, slot(owner), sizeof length);
    texts.emplace_back(slot(owner) + sizeof length, length);
  }
  return texts;
}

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
    peers_[peer].process = number_in(places[peer].substr(here.size()));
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

void MpiLink::abort(const Error& cause) noexcept {
  const Mpi::Lock lock(mpi_.mutex);
  mpi_.abort(*this, cause, /*tell_peers=*/true);
}

const Error* MpiLink::check_peers(const Message* awaited) noexcept {
  const Mpi::Lock lock(mpi_.mutex);
  try {
    if (mpi_.ready && !mpi_.finalized) mpi_.take_notices();
  } catch (...) {
    mpi_.abort(*this, failure_of(rank()), /*tell_peers=*/true);
  }
  for (int rank = 0; rank < size(); ++rank) {
    Peer& peer = peers_[rank];
    if (peer.greetings_before_leaving) {
      const std::uint64_t needed = awaited == nullptr      ? peer.greetings_awaited
                                   : awaited->peer == rank ? awaited->greeting
                                                           : 0;
      if (needed > *peer.greetings_before_leaving) {
        mpi_.abort(*this, departure(rank), /*tell_peers=*/true);
      }
    } else if (peer.process > 0 && ::kill(peer.process, 0) != 0 && errno == ESRCH) {
      const int process = std::exchange(peer.process, -1);
      mpi_.peer_died = true;
      mpi_.abort(*this,
                 {ErrorCode::vendor, base::format("rank {} (process {}) has died", rank, process)},
                 /*tell_peers=*/true);
    }
  }
  return aborted_ ? &*cause_ : nullptr;
}

void keep_for_mpi(std::shared_ptr<void> memory) noexcept {
  struct Kept {
    std::shared_ptr<void> memory;
    Kept* earlier = nullptr;
  };
  static std::atomic<Kept*> latest{nullptr};
  auto* kept = new (std::nothrow) Kept{std::move(memory)};
  if (kept != nullptr) kept->earlier = latest.exchange(kept);
}

}  // namespace oarlock::detail::collectives
