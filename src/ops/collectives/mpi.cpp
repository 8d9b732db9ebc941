#include "ops/collectives/mpi.hpp"

#include <atomic>
#include <cstdlib>

#include "base/dynamic_library.hpp"
#include "base/format.hpp"
#include "base/interrupt.hpp"
#include "base/thread.hpp"

namespace oarlock::detail::collectives {
namespace {

std::atomic<Mpi*> the_mpi{nullptr};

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

}  // namespace

Mpi& Mpi::started(const Launcher& launcher, Timeout timeout) {
  if (the_mpi != nullptr && the_mpi.load()->inherited()) {
    base::fail(ErrorCode::forked,
               "MPI was started before this process was forked; use it in the parent only");
  }
  static Mpi& mpi = *new Mpi(load_mpi_plugin(launcher), launcher);
  mpi.start(timeout);
  launcher.check_world(mpi.world.rank, mpi.world.size);
  return mpi;
}

Mpi::Mpi(const OarlockMpi& table, const Launcher& launcher) : plugin(table) {
  const Lock lock(mutex);
  if (plugin.was_initialized() == 0) {
    launcher.check_mpi_can_start();
    if (!base::start_thread("oarlock-mpi", [this] { initialize_and_finalize(); })) {
      base::fail(ErrorCode::out_of_memory, "the system has no thread to give for starting MPI");
    }
    stage_ = Stage::initializing;
  }
  the_mpi = this;
}

// Both wait for every rank and cannot be given up, and MPI wants them on one thread.
void Mpi::initialize_and_finalize() {
  const int error = plugin.initialize();
  std::unique_lock lock(mutex);
  initialization_error_ = error;
  // A rank that fails ends without it, as a plain MPI program does, and the launcher ends the job.
  const auto at_exit = [](int status, void* /*unused*/) {
    if (status == 0) the_mpi.load()->finalize_at_exit();
  };
  if (error == 0) base::at_exit(at_exit);
  stage_ = Stage::initialized;
  staged_.notify_all();
  base::Deadline().wait(staged_, lock, [&] { return stage_ == Stage::finalizing; });
  lock.unlock();
  plugin.finalize();
  lock.lock();
  stage_ = Stage::over;
  staged_.notify_all();
}

void Mpi::start(Timeout timeout) {
  std::unique_lock lock(mutex);
  for (const base::Deadline deadline(timeout); stage_ == Stage::initializing;) {
    const bool interrupted = base::interrupted(lock);
    if (stage_ != Stage::initializing) break;
    peer_was_silent |= interrupted || deadline.passed();
    if (interrupted) base::throw_interrupted("the other ranks to start MPI");
    if (deadline.passed()) throw timed_out("world", "the other ranks to start MPI", *timeout);
    base::or_next_check(deadline).wait(staged_, lock);
  }
  if (stage_ != Stage::initialized) return;
  if (initialization_error_ != 0) raise(initialization_error_);
  call(&OarlockMpi::start, &world, [] { the_mpi.load()->on_finalizing(); });
  stage_ = Stage::running;
  base::arm_exit_hook();
}

void Mpi::on_finalizing() noexcept {
  const Lock lock(mutex);
  for (const auto& link : links_) link.second->say_goodbye();
  for (Posted& posted : outbox_) plugin.abandon(&posted.request, 0);
  if (listening_) plugin.abandon(&inbox_.request, 1);
  finalized = true;
}

// MPI_Finalize waits for every rank, so not for a dead one, and not for ever for a silent one.
void Mpi::finalize_at_exit() noexcept {
  if (inherited()) return;
  std::unique_lock lock(mutex);
  if (finalized || peer_died) return;
  stage_ = Stage::finalizing;
  staged_.notify_all();
  const base::Deadline deadline(peer_was_silent ? Timeout(std::chrono::seconds(20)) : Timeout());
  while (stage_ != Stage::over && !deadline.passed()) deadline.wait(staged_, lock);
}

void Mpi::raise(int error) const {
  if (error == OARLOCK_MPI_FINALIZED) {
    base::fail(ErrorCode::invalid_argument,
               "MPI has been finalised; finish with communicators before MPI_Finalize");
  }
  std::array<char, 256> text{};
  plugin.describe(error, text.data(), text.size());
  throw Error(ErrorCode::vendor, base::format("MPI gave {}: {}", error, text.data()), error);
}

std::uint32_t Mpi::add(Reader& link) {
  if (next_serial_ >= static_cast<std::uint32_t>(world.largest_tag / channel_count)) {
    base::fail(ErrorCode::unsupported,
               "this MPI has tags for {} communicators in one run; keep and reuse them",
               next_serial_);
  }
  links_[next_serial_++] = &link;
  for (const Notice& notice : std::exchange(early_, {})) deliver(notice);
  return next_serial_ - 1;
}

void Mpi::post(Notice notice, int peer) noexcept {
  if (!ready || finalized) return;
  notice.rank = world.rank;
  notice.peer_died = peer_died;
  Posted& posted = outbox_.emplace_back(Posted{notice});
  if (plugin.send(&posted.notice, sizeof notice, peer, notice_tag, &posted.request) != 0) {
    outbox_.pop_back();
  }
}

void Mpi::take_notices() {
  if (!ready || finalized) return;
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

bool Mpi::is_done(Posted& posted) const {
  int done = 0;
  call(&OarlockMpi::test, &posted.request, &done);
  return done != 0;
}

void Mpi::deliver(Notice notice) {
  peer_died |= notice.peer_died;
  notice.text.back() = '\0';
  if (const auto found = links_.find(notice.serial); found != links_.end()) {
    found->second->read(notice);
  } else if (notice.serial >= next_serial_) {
    early_.push_back(notice);
  }
}

}  // namespace oarlock::detail::collectives
