#include "command/work.hpp"
#include "memory/pools.hpp"
#include "stream/live_stream.hpp"

namespace oarlock::detail {
namespace {

// No vendor may be called during exit, so what could not be destroyed stays reachable, for leak
// checkers.
void keep_reachable(const void* object) noexcept {
  struct Kept {
    const void* object;
    Kept* next;
  };
  static constinit std::atomic<Kept*> latest{nullptr};
  if (!base::exiting()) return;
  if (auto* kept = new (std::nothrow) Kept{object, nullptr}) kept->next = latest.exchange(kept);
}

}  // namespace

class Retirement::Retire : public Command {
 public:
  explicit Retire(bool has_releases) : Command(has_releases ? Role::release : Role::control) {}

  std::string_view name() const noexcept override { return "retirement"; }

  // Possibly in a destructor, so only where there is nothing to destroy.
  Step issue(Work& work) const override {
    if (awaits_marker(LiveStream::of(work.stream), work.tick - 1)) return Step::parked;
    if (work.queue() != nullptr || !work.equipment.handles.empty() ||
        work.stream.options().threads) {
      return Step::needs_host;
    }
    run(work);
    return Step::finished;
  }

  void run(Work& work) const override {
    LiveStream::of(work.stream).retirement.give_back(work.tick);
  }

 private:
  // The owner of an adopted queue may have destroyed it by now. An event outlives its queue.
  static bool awaits_marker(LiveStream& stream, order::Tick tick) {
    return stream.adopted() && !stream.seeded() && stream.markers.covering(tick) &&
           stream.notify(tick, {stream.shared_from_this(), &stream.fifo});
  }
};

void Retirement::begin() noexcept {
  if (stream_.session().inherited()) return;
  const auto self = stream_.shared_from_this();
  const base::MustNotFail in_a_destructor;
  auto entry = one_shot<Retire>(stream_.foreign.has_releases());
  StreamLock lock = stream_.monitor.lock();
  tick_ = entry->run.tick = stream_.foreign.retirement_tick();
  stream_.monitor.wake_all();  // whoever waits for Goal::Stage::retired has a tick to wait for now
  stream_.fifo.append(std::move(entry), lock);
  stream_.session().note_dropped(self);
}

void Retirement::give_back(order::Tick tick) {
  driver::OpenDevice& driver = stream_.session().driver;
  Equipment& equipment = stream_.fifo.equipment;
  equipment.drop_spare_workspaces(0);
  stream_.completion.complete(tick);
  stream_.hidden_faults.let_queue_end();
  if (tracing()) Trace::retire(stream_);
  for (const auto& handle : std::exchange(equipment.handles, {})) {
    if (handle.own == nullptr) continue;
    driver.call_if_possible(&OarlockBackend::destroy_handle, handle.library.c_str(), handle.own);
    keep_reachable(handle.own);
  }
  if (void* queue = stream_.queue()) {
    driver.call_if_possible(&OarlockBackend::destroy_queue, queue);
    keep_reachable(queue);
  }
  stream_.foreign.run_releases();

  StreamLock lock = stream_.monitor.lock();
  const Failure failure = stream_.failures.current();
  const bool unseen = failure && !failure->seen && !stream_.callbacks.will_report(failure);
  const MarkerPtr last_marker = stream_.markers.take_last();
  lock.unlock();
  if (failure && !failure->seen) stream_.session().keep_unseen(failure);
  if (unseen) {
    base::log(LogLevel::warning, "a stream was dropped before its failure was seen: {}",
              failure->error.what());
  }
  stream_.let_go();
  RaceChecker::retire(stream_);
  close_lanes(stream_);
  lock.lock();
  over_ = true;
  leave_session_if_done();
}

void Retirement::leave_session_if_done() {
  if (over_ && stream_.callbacks.first_unfinished() == order::never) {
    stream_.session().remove_stream(stream_);
  }
}

void Retirement::rejoin_session_if_left() noexcept {
  if (!over_) return;
  const base::MustNotFail the_callback_is_added;
  stream_.session().add_stream(stream_.shared_from_this());
}

void Retirement::finish() {
  const TaskFrame* frame = TaskFrame::current();
  if (frame != nullptr && &frame->stream == &stream_) return;
  StreamLock lock = stream_.monitor.lock();
  const auto nothing_else_is_left = [&] {
    return stream_.fifo.issued() + 1 == tick_ && stream_.completed() + 1 >= tick_;
  };
  // Not through LiveStream::wait, which on a seeded device would run other streams' work here.
  while (nothing_else_is_left() && !stream_.foreign.has_releases() && !base::exiting()) {
    if (stream_.fifo.issuer() != Fifo::Issuer::running) {
      return stream_.fifo.issue_up_to(tick_, /*may_block=*/true, lock);
    }
    stream_.monitor.sleep({}, lock, 0);
  }
}

}  // namespace oarlock::detail
