#include "ops/collectives/native.hpp"

#include <map>
#include <thread>

namespace oarlock::detail::collectives {
namespace {

/// A request as a backend takes it.
struct BackendRequest {
  BackendRequest(const Engine& engine, void* handle, const Request& request) {
    const driver::Backend& backend = engine.session->device.backend;
    const bool receives = request.destination_bytes != 0, sends = request.source_bytes != 0;
    if (receives) destination = request.destination.for_backend(backend);
    if (sends) source = request.source.for_backend(backend);
    Kind kind = request.kind;
    if (kind == Kind::exchange && sends != receives) kind = sends ? Kind::send : Kind::receive;
    const std::size_t element = size_of(request.type);
    collective = {.struct_size = sizeof collective,
                  .communicator = handle,
                  .kind = static_cast<OarlockCollectiveKind>(kind),
                  .type = static_cast<OarlockDataType>(request.type),
                  .reduction = static_cast<OarlockReduction>(request.reduction),
                  .root = request.root,
                  .from = request.from,
                  .to = request.to,
                  .destination = receives ? &destination : nullptr,
                  .source = sends ? &source : nullptr,
                  .destination_count = request.destination_bytes / element,
                  .source_count = request.source_bytes / element};
  }
  BackendRequest(const BackendRequest&) = delete;
  BackendRequest& operator=(const BackendRequest&) = delete;

  [[nodiscard]] bool empty() const {
    return collective.destination == nullptr && collective.source == nullptr;
  }

  OarlockMemory destination{}, source{};
  OarlockBackendCollective collective{};
};

/// A call that involves all ranks. Those of one device are made in the program's order, or two
/// devices could each block in another communicator's call.
struct Turn {
  std::weak_ptr<Progress> stream;
  order::Tick tick = 0;

  [[nodiscard]] bool is_over(std::chrono::milliseconds patience) const {
    const auto owner = stream.lock();
    return !owner || owner->session().driver.lost() != nullptr ||
           owner->wait_if_possible({tick, Goal::Stage::issued, base::Deadline(patience)});
  }
};
struct LastTurns {
  base::Mutex<base::Rank::fields> mutex;
  std::map<const DeviceState*, Turn> by_device;
};
constinit base::PerProcess<LastTurns> last_turns;

/// Goes into the vendor's queue. While a call may block, it is made on a worker, and the stream is
/// parked so that nothing overtakes it.
class NativeCommand final : public Collective<NativeEngine> {
 public:
  NativeCommand(NativeEngine& engine, const Request& request, order::Tick earlier_work,
                Turn previous)
      : Collective(engine, request),
        previous_(std::move(previous)),
        earlier_work_(earlier_work),
        compares_(checking() && engine.has_remote_peers()),
        presence_(engine.presence.lock()),
        risk_(engine.can_stop() ? nullptr : stranded::take_risk()) {}

  Step issue(Work& work) const override {
    if (!work.run.resumed) {
      if (skip(work)) return Step::finished;
      begin(LiveStream::of(work.stream), work.run);
    }
    if (work.run.stage == submitting) return Step::parked;
    if (work.run.stage == failed) throw_aborted(*engine_->team->cause());
    return Step::queued;
  }

 private:
  enum Stage { submitting, submitted, failed };

  void begin(LiveStream& stream, Run& run) const {
    try {
      engine_->team->enter(engine_->rank,
                           {share(stream), request_, earlier_work_, run.tick, risk_});
    } catch (const std::bad_alloc&) {  // its peers would wait for it
      engine_->abort(failure_of(engine_->rank));
      throw;
    }
    // A local rank's kernel must not start before its peers are enqueued: the one thread that
    // drives them all may next make a call that waits for this device.
    const bool has_local_peers = engine_->team->is_whole() && engine_->size > 1;
    const bool direct =
        !compares_ && !engine_->may_block() && !has_local_peers && previous_.is_over({});
    if (direct) {
      run.stage = guarded([&] {
        return engine_->submit(stream.queue(), request_) || engine_->await_queueing_briefly();
      });
      if (run.stage != submitting) return;
    }
    post([this, direct, &run, owner = share(stream)] {
      run.stage = guarded([&] {  // after which the run and this command may be gone
        direct ? engine_->await_queueing() : submit_in_turn(owner->queue());
        return true;
      });
      owner->fifo.wake();
    });
  }

  void submit_in_turn(void* queue) const {
    NativeTeam& team = *engine_->team;
    team.await_peers(engine_->rank, /*wholly=*/false);
    while (!previous_.is_over(std::chrono::milliseconds(10)) && !team.cause()) doze({});
    engine_->submit_wholly(queue,
                           compares_ ? compare_with_peers(*engine_, queue, request_) : request_);
    team.await_peers(engine_->rank, /*wholly=*/true);
  }

  /// `body` says whether the vendor has it wholly.
  template <class Body>
  Stage guarded(Body body) const noexcept try {
    return body() ? submitted : submitting;
  } catch (...) {
    engine_->abort(failure_of(engine_->rank));
    return failed;
  }

  const Turn previous_;
  const order::Tick earlier_work_;
  const bool compares_;
  const std::shared_ptr<void> presence_;
  const stranded::Risk risk_;
};

}  // namespace

NativeEngine::NativeEngine(Session& session, std::shared_ptr<NativeTeam> team, void* handle,
                           bool adopted, int rank, int size, Timeout timeout)
    : Engine(session, rank, size, timeout),
      team(std::move(team)),
      handle_(handle),
      adopted_(adopted) {}

std::string_view NativeEngine::name() const noexcept {
  return session->driver.table().collectives_library;
}

bool NativeEngine::may_block() const noexcept {
  return adopted_ || (session->driver.table().flags & OARLOCK_BACKEND_COLLECTIVES_NEVER_BLOCK) == 0;
}

bool NativeEngine::can_stop() const noexcept {
  return !adopted_ && session->driver.table().abort_communicator != nullptr;
}

bool NativeEngine::check(const Request& request) const {
  const BackendRequest asked(*this, handle_, request);
  for (const OarlockMemory* side : {&asked.destination, &asked.source}) {
    if (side->host == nullptr || session->device.host_memory) continue;
    base::fail(ErrorCode::invalid_argument,
               "{}: {} cannot use host memory; copy it to a buffer on {} first", request.name(),
               name(), session->device.id);
  }
  return asked.empty() || session->driver.table().check_collective == nullptr ||
         session->driver.try_call(&OarlockBackend::check_collective, &asked.collective);
}

order::Tick NativeEngine::enqueue(LiveStream& stream, const Request& request, Claims& claims) {
  // Whoever waits for earlier work must not wait for the peers too, nor the timeout for later work.
  const order::Tick earlier_work = stream.markers.latest()->tick;
  const auto last_turn = [&](std::optional<Turn> next) {
    if (!request.involves_all()) return Turn{};
    const std::lock_guard lock(last_turns->mutex);
    Turn& last = last_turns->by_device[&session->device];
    if (next) last = *next;
    return last;
  };
  // In one step, or the team's watcher could place a marker first and become the stream's issuer.
  MarkerPtr end;
  const order::Tick tick = stream.enqueue(
      one_shot<NativeCommand>(*this, request, earlier_work, last_turn({})), &claims, &end);
  last_turn(Turn{stream.weak_from_this(), tick});
  return tick;
}

bool NativeEngine::is_busy() {
  if (ended_) throw_aborted(*team->cause());
  std::int32_t busy = 0;
  return session->driver.try_call(&OarlockBackend::poll_communicator, handle_, &busy) && busy != 0;
}

bool NativeEngine::submit(void* queue, const Request& request, int comparing_with) {
  team->hand_over(rank, comparing_with);
  const BackendRequest asked(*this, handle_, request);
  if (asked.empty()) return true;
  const std::lock_guard lock(calling_);
  if (ended_) throw_aborted(*team->cause());
  session->driver.call(&OarlockBackend::collective, queue, &asked.collective);
  return !is_busy();
}

// A library may hand every call to a thread of its own, which is done long before a worker of ours
// could wake and find that out. Only a call that must first connect to its peers takes longer.
bool NativeEngine::await_queueing_briefly() {
  // The deadline alone could pass while neither thread had a core.
  constexpr int fewest_polls = 8;
  const base::Deadline deadline(std::chrono::milliseconds(1));
  for (int polls = 0; polls < fewest_polls || !deadline.passed(); ++polls) {
    std::this_thread::yield();
    const std::lock_guard lock(calling_);
    if (!is_busy()) return true;
  }
  return false;
}

void NativeEngine::await_queueing() {
  constexpr int eager_polls = 200;
  for (int polls = 0;; ++polls) {
    polls < eager_polls ? std::this_thread::yield() : doze(std::chrono::microseconds(200));
    const std::lock_guard lock(calling_);
    if (!is_busy()) return;
  }
}

Region NativeEngine::scratch() {
  if (scratch_.handle == nullptr) {
    session->driver.call(&OarlockBackend::allocate, size * scratch_per_rank, &scratch_);
  }
  return {session.get(),   scratch_.handle,    scratch_.address,
          scratch_.native, MemoryKind::device, session->device.host_memory};
}

void NativeEngine::check_health() {
  const std::unique_lock lock(calling_, std::try_to_lock);
  if (lock && !ended_ && !returned_) is_busy();
}

void NativeEngine::leave() {
  team->leave(rank);
  if (!adopted_) return;
  // Its owner may destroy it as soon as the work ends, which the team's watcher learns only later.
  const std::lock_guard lock(calling_);
  returned_ = true;
}

void NativeEngine::stop() noexcept {
  if (!can_stop()) return;
  const std::lock_guard one_at_a_time(ending_);
  if (ended_.exchange(true)) return;
  // A call that outlasts this is waiting for a peer, and only the abort will end it.
  const base::Deadline patience(std::chrono::milliseconds(may_block() ? 200 : 5000));
  std::unique_lock lock(calling_, std::try_to_lock);
  while (!lock && !patience.passed() && !lock.try_lock()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  end_native(*session, handle_, /*aborting=*/true);
}

void NativeEngine::close() noexcept {
  const std::lock_guard one_at_a_time(ending_);
  const std::lock_guard lock(calling_);
  if (!ended_.exchange(true) && !adopted_) end_native(*session, handle_, team->cause().has_value());
  if (scratch_.handle != nullptr) {
    session->driver.call_if_possible(&OarlockBackend::deallocate, scratch_.handle,
                                     size * scratch_per_rank);
  }
}

void end_native(Session& session, void* handle, bool aborting) noexcept {
  const bool aborts = aborting && session.driver.table().abort_communicator != nullptr;
  session.driver.call_if_possible(
      aborts ? &OarlockBackend::abort_communicator : &OarlockBackend::destroy_communicator, handle);
}

}  // namespace oarlock::detail::collectives
