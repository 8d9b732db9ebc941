#include "stream/live_stream.hpp"

#include "command/work.hpp"
#include "memory/pool/pool.hpp"
#include "stream/at_exit.hpp"

namespace oarlock::detail {
namespace {

class ClearError : public Command {
 public:
  ClearError() : Command(Role::control) {}

  std::string_view name() const noexcept override { return "clear_error"; }
  Step issue(Work& work) const override {
    LiveStream::of(work.stream).failures.clear(work.tick);
    return Step::finished;
  }
};

}  // namespace

Stream LiveStream::create(Device device, StreamOptions options) {
  const Lease session = Internal::state(device).open();
  // Makers pay for what was dropped, so vendor objects cannot pile up faster than they go.
  for (const auto& dropped : session->dropped_streams(4)) dropped->finish_retiring();
  const auto priority = static_cast<OarlockPriority>(options.priority);
  const auto stream = std::make_shared<LiveStream>(*session, std::move(options), false);
  void* queue = nullptr;
  if (session->device.has(Feature::streams)) {
    making_room(*session,
                [&] { session->driver.call(&OarlockBackend::create_queue, priority, &queue); });
  }
  return Internal::wrap<Stream>(stream->start(queue));
}

std::shared_ptr<Sink> LiveStream::start(void* queue) {
  driver::OpenDevice& driver = session().driver;
  queue_ = queue;
  if (queue != nullptr)
    native_queue_ = driver.call_if_possible(&OarlockBackend::native_queue, queue);
  finish_streams_at_exit();
  const base::MustNotFail or_the_queue_leaks;
  std::shared_ptr<Sink> handle(
      this, [](LiveStream* stream) { stream->retirement.begin(); }, base::Allocator<Sink>());
  handles_ = handle;
  session().add_stream(shared_from_this());
  if (native_queue_ != nullptr) session().name_stream(native_queue_, *this);
  if (const Error* fault = driver.lost()) throw Error(*fault);
  return handle;
}

void LiveStream::let_go() noexcept {
  exchange_clock(nullptr);
  options_.threads.reset();
}

LiveStream::~LiveStream() { delete_lanes(*this); }

// Returns without the lock. If it throws ErrorCode::race the caller still has the entry, whose
// captures are user code and must not go under the lock.
order::Tick LiveStream::append(EntryPtr& entry, Claims* claims, MarkerPtr* marker, bool may_block,
                               StreamLock& lock) {
  Moment after;
  if (checking()) {
    RaceChecker::admit(*this, *entry, claims);
    if (marker != nullptr) after = RaceChecker::now(*this);
  }
  if (tracing() && claims != nullptr) {
    for (const Claim& claim : claims->items()) entry->run.declared_bytes += claim.touched_bytes();
  }
  const order::Tick tick = entry->run.tick = foreign.next_tick();
  if (claims != nullptr) claims->note_uses(*this, tick);
  fifo.link(std::move(entry));
  if (marker != nullptr) {
    const base::MustNotFail the_entry_is_linked;
    *marker = markers.link(/*timed=*/false, std::move(after));
  }
  fifo.issue_linked(lock, claims, may_block);
  return tick;
}

inline void LiveStream::prepare(const Entry& entry, Claims& claims) {
  if (claims.names_reservation()) [[unlikely]] {
    claims.admit_reserved(*this, entry.command->name());
  }
  claims.follow_previous_owners(*this);
}

order::Tick LiveStream::enqueue(EntryPtr&& entry, Claims* claims, MarkerPtr* marker) {
  if (exposed()) foreign.check_not_capturing();
  if (claims != nullptr) prepare(*entry, *claims);
  StreamLock lock = monitor.lock();
  markers.cover_awaited(lock);
  const order::Tick tick = append(entry, claims, marker, /*may_block=*/false, lock);
  if (adopted()) foreign.hand_over(marker != nullptr ? (*marker)->tick : tick);
  return tick;
}

bool LiveStream::run_if_idle(EntryPtr entry, Claims& claims, MarkerPtr* marker) {
  if (seeded() || exposed() || inside_task()) return false;
  prepare(*entry, claims);
  StreamLock lock = monitor.lock();
  if (fifo.issuer() != Fifo::Issuer::none || completed() < enqueued()) return false;
  entry->run.on_host = true;
  append(entry, &claims, marker, /*may_block=*/true, lock);
  return true;
}

void LiveStream::clear_error() {
  EntryPtr entry = one_shot<ClearError>();
  StreamLock lock = monitor.lock();
  const auto old_clock = exchange_clock(order::Clock::after_clearing(clock()));
  failures.note_clearing(append(entry, nullptr, nullptr, /*may_block=*/false, lock));
}

Buffer LiveStream::allocate(MemoryKind kind, std::size_t bytes, const AllocateOptions& options) {
  return allocate_from_default(kind, {prepare_to_allocate(), bytes, options});
}

Moment LiveStream::moment() {
  if (!checking()) return nullptr;
  const StreamLock lock = monitor.lock();
  return RaceChecker::now(*this);
}

}  // namespace oarlock::detail
