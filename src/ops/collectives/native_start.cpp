// Making a vendor's communicators, and giving them back.
#include <algorithm>

#include "base/interrupt.hpp"
#include "device/endings.hpp"
#include "ops/collectives/native.hpp"

namespace oarlock::detail::collectives {
namespace {

/// Calls that wait for other ranks, made on workers so that the caller can give up on them.
class Formation : public std::enable_shared_from_this<Formation> {
 public:
  struct Abandon {
    void operator()(Formation* formation) const noexcept {
      const std::lock_guard lock(formation->mutex_);
      formation->give_up();
    }
    std::shared_ptr<Formation> shared;
  };
  /// However its caller leaves, the handles that nobody has taken are given back.
  using Owned = std::unique_ptr<Formation, Abandon>;
  static Owned of(const std::vector<Lease>& devices) {
    const auto formation = std::make_shared<Formation>(devices);
    return {formation.get(), Abandon{formation}};
  }

  explicit Formation(const std::vector<Lease>& devices)
      : devices(devices), handles(devices.size()) {}

  /// `make` fills in some of the handles.
  void start(Function<void()> make) {
    Function<void()> job = [self = shared_from_this(), make = std::move(make)]() mutable {
      std::optional<Error> failure;
      try {
        make();
      } catch (...) {
        failure = driver::current_error(ErrorCode::vendor);
      }
      const std::lock_guard held(self->mutex_);
      if (!self->failure_) self->failure_ = failure;
      if (--self->running_ == 0 && self->given_up) self->discard();
      self->changed_.notify_all();
    };
    const std::lock_guard lock(mutex_);
    ++running_;
    post(std::move(job));
  }

  void finish(int rank, Timeout timeout, MpiLink* link = nullptr) {
    std::unique_lock lock(mutex_);
    const base::Deadline deadline =
        link != nullptr ? link->start_deadline : base::Deadline(timeout);
    bool interrupted = false;
    while (running_ > 0 && !failure_ && !deadline.passed()) {
      deadline.or_after(std::chrono::milliseconds(10)).wait(changed_, lock);
      const Error* told = link != nullptr && !failure_ ? link->check_peers() : nullptr;
      if (told != nullptr) failure_ = *told;
      interrupted = base::interrupted(lock);
      if (interrupted) failure_ = interruption(rank);
    }
    if (running_ == 0 && !failure_) return;
    const Error error = failure_ ? *failure_ : timed_out(rank, nobody, *timeout);
    if (link != nullptr) link->abort(failure_ && !interrupted ? failure_of(rank, error) : error);
    give_up();
    const base::Deadline brief(std::chrono::milliseconds(200));
    while (running_ > 0 && !brief.passed()) brief.wait(changed_, lock);
    if (interrupted) base::throw_interrupted("the other ranks");
    throw Error(error);
  }

  void join(std::size_t index, std::span<const std::byte> id, int rank, int size) {
    start([this, index, id = std::vector(id.begin(), id.end()), rank, size] {
      driver::OpenDevice& driver = devices[index]->driver;
      void* handle = nullptr;
      driver.call(&OarlockBackend::create_communicator, static_cast<const void*>(id.data()), rank,
                  size, &handle);
      handles[index] = handle;
      std::int32_t busy = 0;
      while (!given_up && driver.try_call(&OarlockBackend::poll_communicator, handle, &busy) &&
             busy != 0) {
        doze(std::chrono::microseconds(500));
      }
    });
  }

  void make_together() {
    start([this] {
      std::vector<void*> all, made(devices.size());
      all.reserve(devices.size());
      for (const Lease& device : devices) all.push_back(device->driver.handle());
      devices[0]->driver.call(&OarlockBackend::create_local_communicators, all.data(),
                              static_cast<std::int32_t>(all.size()), made.data());
      handles.swap(made);
    });
  }

  std::vector<Lease> devices;
  std::vector<void*> handles;
  std::atomic<bool> given_up{false};

 private:
  void give_up() noexcept {
    given_up = true;
    if (running_ == 0) discard();
  }

  void discard() noexcept {
    for (std::size_t index = 0; index < devices.size(); ++index) {
      if (handles[index] != nullptr) end_native(*devices[index], handles[index], true);
    }
    devices.clear();
  }

  base::Mutex<base::Rank::formation> mutex_;
  std::condition_variable changed_;
  int running_ = 0;
  std::optional<Error> failure_;
};

/// Shared by the handles of a team, because vendors want its ranks given back together.
struct NativeKeeper {
  NativeKeeper() = default;
  NativeKeeper(const NativeKeeper&) = delete;
  NativeKeeper& operator=(const NativeKeeper&) = delete;
  ~NativeKeeper() {
    const base::MustNotFail in_a_destructor;
    base::Vector<order::Point> work;
    for (const Member& member : members) {
      if (member.engine->last.timeline) work.push_back(member.engine->last);
    }
    for (const Member& member : members) {
      // Closing may wait for the other ranks, so each has a worker, and none holds up the reaper.
      auto close = [engine = member.engine, token = member.token]() mutable {
        std::exchange(engine, nullptr)->close();
        token.reset();
      };
      member.engine->session->reaper.add(
          work, [close = std::move(close)]() mutable { post(std::move(close)); });
    }
  }

  struct Member {
    std::shared_ptr<NativeEngine> engine;
    endings::Token token;
  };

  std::vector<Lease> devices;
  std::vector<Member> members;
};

/// Tells the team once a rank can make no more calls.
struct Presence {
  explicit Presence(std::shared_ptr<NativeEngine> engine) : engine(std::move(engine)) {}
  Presence(const Presence&) = delete;
  Presence& operator=(const Presence&) = delete;
  ~Presence() {
    if (!engine->session->inherited()) engine->leave();
  }

  const std::shared_ptr<NativeEngine> engine;
};
using Holds = std::pair<std::shared_ptr<NativeKeeper>, std::shared_ptr<Presence>>;

// The library enables peer access itself, but that does not cover the memory that pools map.
void open_memory_to_peers(Session& session) {
  if ((session.driver.table().flags & OARLOCK_BACKEND_COLLECTIVES_USE_PEERS) == 0) return;
  for (DeviceState* device : DeviceState::known()) {
    if (&device->backend != &session.device.backend) continue;
    if (const Lease peer = device->if_open()) peer->reach(session);
  }
}

struct TeamShape {
  int first_rank = 0, size = 0;
  Timeout timeout;
  bool adopted = false;
};

// Takes each handle that it has found an owner for.
std::vector<Communicator> make_team(const std::vector<Lease>& devices, std::span<void*> handles,
                                    const TeamShape& shape, std::unique_ptr<MpiLink> link) {
  const auto team = std::make_shared<NativeTeam>(shape.size, std::move(link));
  const auto keeper = std::make_shared<NativeKeeper>();
  keeper->devices = devices;
  keeper->members.reserve(handles.size());
  std::vector<Communicator> ranks;
  for (std::size_t index = 0; index < handles.size(); ++index) {
    const auto engine = std::make_shared<NativeEngine>(
        *devices[index], team, handles[index], shape.adopted,
        shape.first_rank + static_cast<int>(index), shape.size, shape.timeout);
    keeper->members.push_back({engine, endings::expect(*devices[index], shape.timeout)});
    handles[index] = nullptr;
    team->add(engine);
    const auto presence = std::make_shared<Presence>(engine);
    engine->presence = presence;
    ranks.push_back(make_handle(std::make_shared<Holds>(keeper, presence), engine));
  }
  for (const Lease& device : keeper->devices) open_memory_to_peers(*device);
  return ranks;
}

void require_library(DeviceState& device) {
  if (knows_library(device)) return device.require(Feature::collectives);
  base::fail(ErrorCode::unsupported,
             "{} has no collectives library of its vendor's; use Communicator::world or local",
             device.id);
}

std::size_t id_bytes(Session& session) {
  require_library(session.device);
  std::size_t bytes = 0;
  session.driver.call(&OarlockBackend::make_communicator_id, nullptr, &bytes);
  return bytes;
}

}  // namespace

bool knows_library(const DeviceState& device) {
  return device.backend.table().collective != nullptr;
}

std::vector<std::byte> make_native_id(Session& session) {
  std::size_t bytes = id_bytes(session);
  std::vector<std::byte> id(bytes);
  session.driver.call(&OarlockBackend::make_communicator_id, static_cast<void*>(id.data()), &bytes);
  return id;
}

Communicator join_native(const Lease& device, std::span<const std::byte> id, int rank, int size,
                         Timeout timeout, std::unique_ptr<MpiLink> link) {
  if (const std::size_t bytes = id_bytes(*device); id.size() != bytes) {
    base::fail(ErrorCode::invalid_argument,
               "join: the id has {} bytes, but one for {} has {}; pass all that make_id returned",
               id.size(), device->device.id, bytes);
  }
  const auto formation = Formation::of({device});
  formation->join(0, id, rank, size);
  formation->finish(rank, timeout, link.get());
  return make_team(formation->devices, formation->handles, {rank, size, timeout},
                   std::move(link))[0];
}

std::vector<Communicator> make_local_native(const std::vector<Lease>& devices, Timeout timeout) {
  const auto size = static_cast<int>(devices.size());
  const auto formation = Formation::of(devices);
  if (devices[0]->driver.table().create_local_communicators != nullptr) {
    formation->make_together();
  } else {
    const std::vector<std::byte> id = make_native_id(*devices[0]);
    for (int rank = 0; rank < size; ++rank) formation->join(rank, id, rank, size);
  }
  formation->finish(0, timeout);
  return make_team(formation->devices, formation->handles, {0, size, timeout}, nullptr);
}

Communicator adopt_native(const Lease& device, void* native) {
  require_library(device->device);
  if (native == nullptr) {
    base::fail(ErrorCode::invalid_argument, "adopt: the communicator for {} is null",
               device->device.id);
  }
  TeamShape shape{.timeout = CommunicatorOptions{}.timeout, .adopted = true};
  device->driver.call(&OarlockBackend::describe_communicator, native, &shape.first_rank,
                      &shape.size);
  return make_team({device}, {&native, 1}, shape, nullptr)[0];
}

}  // namespace oarlock::detail::collectives
