#include "ops/collectives/local.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <optional>

#include "base/interrupt.hpp"

namespace oarlock::detail::collectives {
namespace {

class LocalGroup : public std::enable_shared_from_this<LocalGroup> {
 public:
  explicit LocalGroup(const std::vector<Lease>& devices) : seats_(devices.size()) {
    for (const Lease& device : devices) {
      all_on_host &= device->device.host_memory;
      all_seeded &= device->device.seed.has_value();
      for (const Lease& other : devices) {
        if (device->device.seed && other->device.seed) device->schedule_with(*other);
      }
    }
  }

  /// Whether the operation is over. If not, its stream is woken when it is worth asking again.
  bool meet(const Engine& engine, const Request& request, Work& work) {
    Lock lock(mutex_);
    Seat& seat = seats_[engine.rank];
    if (seat.request == nullptr) {
      seat = {&request, &work.stream, engine.timeout, base::Deadline(engine.timeout)};
      seat.awaits_all = request.involves_all();
      seat.to = request.to;
      seat.from = request.from;
      if (!cause_) check_arrival(engine.rank);
      if (!cause_) serve_arrival(engine.rank, work, lock);
    }
    if (seat.in_use > 0) return false;
    if (seat.waits() && !cause_) {
      if (!std::exchange(watched_, true)) post([self = shared_from_this()] { self->watch(); });
      return false;
    }
    const bool failed = seat.waits() || seat.spoiled;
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
    seats_[rank].left = true;
    if (std::ranges::any_of(seats_, [&](const Seat& seat) { return seat.needs(rank); })) {
      give_up(departure(rank));
    }
  }

  bool all_on_host = true, all_seeded = true;

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Seat {
    const Request* request = nullptr;
    StreamState* stream = nullptr;
    Timeout timeout{};
    base::Deadline deadline{};
    // What has not met its match yet.
    bool awaits_all = false;
    int to = nobody, from = nobody;
    int in_use = 0;  // by threads that are moving its data
    bool spoiled = false, left = false;

    [[nodiscard]] bool waits() const { return awaits_all || to != nobody || from != nobody; }
    [[nodiscard]] bool needs(int rank) const { return awaits_all || to == rank || from == rank; }
  };

  [[nodiscard]] int size() const { return static_cast<int>(seats_.size()); }

  void give_up(const Error& cause) {
    if (cause_) return;
    cause_ = cause;
    for (const Seat& seat : seats_) {
      if (seat.waits()) seat.stream->wake();
    }
  }

  // Two ranks that wait for each other, and do not match, would wait for ever.
  void check_arrival(int rank) {
    const Seat& mine = seats_[rank];
    for (int peer = 0; peer < size(); ++peer) {
      const Seat& theirs = seats_[peer];
      if (peer == rank || !mine.needs(peer)) continue;
      if (theirs.left) return give_up(departure(peer));
      if (!theirs.needs(rank)) continue;
      const Call &call = *mine.request, &other = *theirs.request;
      const bool sends = mine.to == peer && theirs.from == rank;
      const bool receives = mine.from == peer && theirs.to == rank;
      const bool agree = mine.awaits_all
                             ? call == other
                             : (sends || receives) &&
                                   (!sends || call.source_bytes == other.destination_bytes) &&
                                   (!receives || call.destination_bytes == other.source_bytes);
      if (!agree) return give_up(disagreement(rank, call, peer, other));
    }
  }

  void serve_arrival(int rank, Work& work, Lock& lock) {
    Seat& mine = seats_[rank];
    base::SmallVector<Seat*, 8> served;  // every rank, or pairs of a receiver and its sender
    if (std::ranges::all_of(seats_, &Seat::awaits_all)) {
      for (Seat& seat : seats_) served.push_back(&seat)->awaits_all = false;
    }
    const auto pair = [&](int receiver, int sender) {
      if (receiver == nobody || sender == nobody) return;
      if (seats_[receiver].from != sender || seats_[sender].to != receiver) return;
      served.push_back(&seats_[receiver])->from = nobody;
      served.push_back(&seats_[sender])->to = nobody;
    };
    pair(mine.to, rank);
    pair(rank, mine.from);
    if (served.size() == 0) return;

    base::SmallVector<const Request*, 8> requests;
    for (Seat* seat : served) {
      ++seat->in_use;
      requests.push_back(seat->request);
    }
    lock.unlock();
    const std::optional<Error> failure = move_data(rank, work, {requests.data(), requests.size()});
    lock.lock();
    if (failure) give_up(*failure);
    for (Seat* seat : served) {
      seat->spoiled |= failure.has_value();
      if (--seat->in_use == 0 && seat != &mine) seat->stream->wake();
    }
  }

  static std::optional<Error> move_data(int rank, Work& work,
                                        std::span<const Request* const> requests) try {
    if (requests[0]->involves_all()) {
      move_for_all(work, requests);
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
      for (int rank = 0; rank < size(); ++rank) {
        const Seat& seat = seats_[rank];
        if (!seat.waits() || !seat.deadline.passed()) continue;
        int absent = 0;
        while (absent < size() && (!seat.needs(absent) || seats_[absent].needs(rank))) ++absent;
        give_up(timed_out(rank, absent < size() ? absent : nobody, *seat.timeout));
      }
      watched_ = !cause_ && std::ranges::any_of(seats_, &Seat::waits);
      if (!watched_) return;
    }
  }

  std::mutex mutex_;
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
  order::Tick enqueue(StreamState& stream, const Request& request, Claims& claims) override;
  void abort(const Error& cause) noexcept override { group->abort(cause); }

  const std::shared_ptr<LocalGroup> group;
};

class LocalOperation final : public Collective<LocalEngine> {
 public:
  LocalOperation(LocalEngine& engine, const Request& request) : Collective(engine, request) {}

  Step issue(Work& work) override {
    if (!engine_->group->all_on_host || !work.is_quick(bytes * engine_->size)) {
      return Step::needs_host;
    }
    run(work);
    return parked ? Step::parked : Step::finished;
  }

  void run(Work& work) override {
    if (parked || !skip(work)) parked = !engine_->group->meet(*engine_, request_, work);
  }
};

order::Tick LocalEngine::enqueue(StreamState& stream, const Request& request, Claims& claims) {
  const order::Tick tick =
      stream.enqueue(std::make_unique<LocalOperation>(*this, request), &claims);
  if (stream.seeded() && !group->all_seeded) {  // a peer runs by itself, and will need this rank
    post([owner = stream.shared_from_this(), tick] { owner->wait(tick); });
  }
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
  std::mutex mutex;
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
