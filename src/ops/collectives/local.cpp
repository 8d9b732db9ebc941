#include "ops/collectives/local.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <optional>

#include "base/interrupt.hpp"
#include "ops/collectives/seating.hpp"

namespace oarlock::detail::collectives {
namespace {

class LocalGroup : public std::enable_shared_from_this<LocalGroup> {
 public:
  explicit LocalGroup(const std::vector<Lease>& devices)
      : seating_(devices.size()), seats_(devices.size()) {
    for (const Lease& device : devices) {
      all_on_host &= device->device.host_memory;
      all_seeded &= device->device.seed.has_value();
      for (const Lease& other : devices) {
        if (device->device.seed && other->device.seed)
          SeededScheduler::run_together(*device, *other);
      }
    }
  }

  /// Whether the operation is over. If not, its stream is woken when it is worth asking again.
  bool meet(const Engine& engine, const Request& request, Work& work) {
    Lock lock(mutex_);
    Seat& seat = seats_[engine.rank];
    if (seat.request == nullptr) {
      if (cause_) throw_aborted(*cause_);
      seat = {&request, &LiveStream::of(work.stream).fifo, engine.timeout,
              base::Deadline(engine.timeout)};
      serve_arrival(engine.rank, work, lock);
    }
    if (seat.in_use > 0) return false;
    if (seating_.waits(engine.rank) && !cause_) {
      if (!std::exchange(watched_, true)) post([self = shared_from_this()] { self->watch(); });
      return false;
    }
    const bool failed = seating_.waits(engine.rank) || seat.spoiled;
    seat = {};
    if (failed) throw_aborted(*cause_);
    return true;
  }

  void abort(const Error& cause) {
    const Lock lock(mutex_);
    give_up(cause);
  }

  void leave(int rank) {
    const Lock lock(mutex_);
    if (const auto error = seating_.leave(rank)) give_up(*error);
  }

  bool all_on_host = true, all_seeded = true;

 private:
  using Lock = std::unique_lock<base::Mutex<base::Rank::team>>;

  struct Seat {
    const Request* request = nullptr;
    Listener* stream = nullptr;
    Timeout timeout{};
    base::Deadline deadline{};
    int in_use = 0;  // by threads that are moving its data
    bool spoiled = false;
  };

  [[nodiscard]] int size() const { return static_cast<int>(seats_.size()); }

  void give_up(const Error& cause) {
    if (cause_) return;
    cause_ = cause;
    for (int rank = 0; rank < size(); ++rank) {
      if (seating_.waits(rank)) seats_[rank].stream->wake();
    }
  }

  void serve_arrival(int rank, Work& work, Lock& lock) {
    Seating::Served served;
    if (const auto error = seating_.arrive(rank, *seats_[rank].request, served)) {
      for (const int matched : served) {
        seats_[matched].spoiled = true;
        seats_[matched].stream->wake();
      }
      return give_up(*error);
    }
    if (served.empty()) return;

    for (const int matched : served) ++seats_[matched].in_use;
    lock.unlock();
    const std::optional<Error> failure = move_data(rank, work, served);
    lock.lock();
    if (failure) give_up(*failure);
    for (const int matched : served) {
      Seat& seat = seats_[matched];
      seat.spoiled |= failure.has_value();
      if (--seat.in_use == 0 && matched != rank) seat.stream->wake();
    }
  }

  // Seats that are in use do not change.
  std::optional<Error> move_data(int rank, Work& work, const Seating::Served& served) const try {
    base::SmallVector<const Request*, 8> requests;
    for (const int matched : served) requests.push_back(seats_[matched].request);
    if (seats_[served[0]].request->involves_all()) {
      move_for_all(work, {requests.data(), requests.size()});
      return std::nullopt;
    }
    for (std::size_t at = 0; at < requests.size(); at += 2) {
      const Request& sender = *requests[at + 1];
      copy_now(work, requests[at]->destination, sender.source, sender.source_bytes);
    }
    return std::nullopt;
  } catch (...) {
    return failure_of(rank);
  }

  void watch() {
    for (;;) {
      doze(std::chrono::milliseconds(10));
      const Lock lock(mutex_);
      watched_ = false;
      for (int rank = 0; rank < size() && !cause_; ++rank) {
        if (!seating_.waits(rank)) continue;
        watched_ = true;
        const Seat& seat = seats_[rank];
        if (seat.deadline.passed()) give_up(timed_out(rank, seating_.absent(rank), *seat.timeout));
      }
      if (!watched_) return;
    }
  }

  base::Mutex<base::Rank::team> mutex_;
  Seating seating_;
  std::vector<Seat> seats_;
  std::optional<Error> cause_;
  bool watched_ = false;
};

class LocalEngine final : public Engine {
 public:
  LocalEngine(Session& session, std::shared_ptr<LocalGroup> group, int rank, int size,
              Timeout timeout)
      : Engine(session, rank, size, timeout), group(std::move(group)) {}
  ~LocalEngine() override {
    if (!session->inherited()) group->leave(rank);
  }

  std::string_view name() const noexcept override { return "local"; }
  order::Tick enqueue(LiveStream& stream, const Request& request, Claims& claims) override;
  void abort(const Error& cause) noexcept override { group->abort(cause); }

  const std::shared_ptr<LocalGroup> group;
};

class LocalCommand final : public Collective<LocalEngine> {
 public:
  LocalCommand(LocalEngine& engine, const Request& request) : Collective(engine, request) {}

  Step issue(Work& work) const override {
    if (!engine_->group->all_on_host || !work.is_quick(bytes * engine_->size)) {
      return Step::needs_host;
    }
    run(work);
    return work.outcome();
  }

  void run(Work& work) const override {
    if (!work.run.resumed && skip(work)) return;
    if (!engine_->group->meet(*engine_, request_, work)) work.park();
  }
};

order::Tick LocalEngine::enqueue(LiveStream& stream, const Request& request, Claims& claims) {
  const order::Tick tick = stream.enqueue(one_shot<LocalCommand>(*this, request), &claims);
  // A peer runs by itself, and will need this rank.
  if (stream.seeded() && !group->all_seeded) stream.wait_on_worker(tick);
  return tick;
}

Communicator local_rank(const Lease& device, const std::shared_ptr<LocalGroup>& group, int rank,
                        int size, Timeout timeout) {
  return make_handle(device, std::make_shared<LocalEngine>(*device, group, rank, size, timeout));
}

struct LocalId {
  std::array<char, 16> mark{"oarlock local 1"};
  std::int64_t process = 0, made_at = 0;
};

/// Ranks that are waiting in join for the rest.
struct Gathering {
  int size = 0;
  std::map<int, Lease> devices;
  std::shared_ptr<LocalGroup> group;
};

struct Gatherings {
  base::Mutex<base::Rank::formation> mutex;
  std::condition_variable formed;
  std::map<std::int64_t, std::shared_ptr<Gathering>> open;
  std::int64_t latest = 0;
};

constinit base::PerProcess<Gatherings> gatherings;

}  // namespace

std::vector<Communicator> make_local(const std::vector<Lease>& devices, Timeout timeout) {
  const auto group = std::make_shared<LocalGroup>(devices);
  const auto size = static_cast<int>(devices.size());
  std::vector<Communicator> ranks;
  ranks.reserve(devices.size());
  for (int rank = 0; rank < size; ++rank) {
    ranks.push_back(local_rank(devices[rank], group, rank, size, timeout));
  }
  return ranks;
}

std::vector<std::byte> make_local_id() {
  const std::int64_t now = std::chrono::system_clock::now().time_since_epoch().count();
  const std::lock_guard lock(gatherings->mutex);
  gatherings->latest = std::max(gatherings->latest + 1, now);
  const LocalId id{.process = ::getpid(), .made_at = gatherings->latest};
  gatherings->open[id.made_at] = std::make_shared<Gathering>();
  const auto bytes = std::as_bytes(std::span(&id, 1));
  return {bytes.begin(), bytes.end()};
}

bool is_local_id(std::span<const std::byte> id) {
  const LocalId model;
  return id.size() == sizeof model && std::memcmp(id.data(), &model.mark, sizeof model.mark) == 0;
}

Communicator join_local(const Lease& device, std::span<const std::byte> id, int rank, int size,
                        Timeout timeout) {
  LocalId read;
  std::memcpy(&read, id.data(), sizeof read);
  if (read.process != ::getpid()) {
    base::fail(ErrorCode::unsupported,
               "join: process {} made this id for a device with no collectives library, so it is "
               "good only there; start the ranks with mpirun or srun and use Communicator::world",
               read.process);
  }
  std::unique_lock lock(gatherings->mutex);
  const auto found = gatherings->open.find(read.made_at);
  if (found == gatherings->open.end()) {
    base::fail(ErrorCode::invalid_argument, "join: this id has been used; make another");
  }
  const std::shared_ptr<Gathering> gathering = found->second;
  std::map<int, Lease>& devices = gathering->devices;
  if (devices.empty()) gathering->size = size;
  if (gathering->size != size) {
    base::fail(ErrorCode::invalid_argument,
               "join: rank {} gives the size as {}, but rank {} gave {}", rank, size,
               devices.begin()->first, gathering->size);
  }
  if (!devices.emplace(rank, device).second) {
    base::fail(ErrorCode::invalid_argument, "join: rank {} has already joined with this id", rank);
  }
  if (std::ssize(devices) == size) {
    std::vector<Lease> all;
    all.reserve(devices.size());
    for (const auto& joined : devices) all.push_back(joined.second);
    gathering->group = std::make_shared<LocalGroup>(all);
    gatherings->open.erase(found);
    gatherings->formed.notify_all();
  }
  const base::Deadline deadline(timeout);
  bool interrupted = false;
  while (!gathering->group && !deadline.passed() && !interrupted) {
    base::or_next_check(deadline).wait(gatherings->formed, lock);
    interrupted = base::interrupted(lock);
  }
  if (gathering->group) return local_rank(device, gathering->group, rank, size, timeout);
  int absent = 0;
  while (devices.contains(absent)) ++absent;
  devices.erase(rank);
  if (interrupted) base::throw_interrupted(base::format("rank {}", absent));
  throw timed_out(rank, absent, *timeout);
}

}  // namespace oarlock::detail::collectives
