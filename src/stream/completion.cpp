#include <algorithm>

#include "stream/live_stream.hpp"

namespace oarlock::detail {

void Completion::advance(order::Tick completed, StreamLock& lock) {
  OARLOCK_ASSERT(stream_.monitor.held() && completed <= stream_.enqueued());
  if (completed > stream_.completed()) {
    if (stream_.queue() != nullptr) stream_.markers.forget_up_to(completed);
    stream_.hidden_faults.forget_up_to(completed);
    stream_.announcements.announce_up_to(completed);
    stream_.set_completed(completed);
  }
  // On an exposed stream, others' work can be complete before it counts as issued.
  const order::Tick reached = std::max(stream_.fifo.issued(), stream_.completed());
  stream_.monitor.wake_up_to(stream_.failures.lost() ? order::never : reached);
  if (on_issue_.empty() && on_completion_.empty() && stream_.callbacks.empty()) return;

  stream_.callbacks.start_due();
  wake_due(on_issue_, stream_.fifo.issued(), lock);
  wake_due(on_completion_, stream_.completed(), lock);
  watch(first_wanted());
}

void Completion::wake_due(base::Vector<Wanted>& heap, order::Tick reached, StreamLock& lock) {
  while (!heap.empty() && heap.front().tick <= reached) {
    std::pop_heap(heap.begin(), heap.end());
    std::shared_ptr<Listener> listener = std::move(heap.back().listener);
    heap.pop_back();
    lock.unlock();
    std::exchange(listener, nullptr)->wake();
    lock.lock();
  }
}

void Completion::wake_when_issued(order::Tick tick, std::shared_ptr<Listener> listener) {
  OARLOCK_ASSERT(tick > stream_.fifo.issued());
  const base::MustNotFail the_clocks_count_on_it;
  on_issue_.push_back({tick, std::move(listener)});
  std::push_heap(on_issue_.begin(), on_issue_.end());
}

void Completion::wake_when_complete(order::Tick tick, std::shared_ptr<Listener> listener) {
  OARLOCK_ASSERT(tick > stream_.completed());
  const base::MustNotFail the_clocks_count_on_it;
  on_completion_.push_back({tick, std::move(listener)});
  std::push_heap(on_completion_.begin(), on_completion_.end());
  watch(tick);
}

order::Tick Completion::first_wanted() const noexcept {
  return std::min(on_completion_.empty() ? order::never : on_completion_.front().tick,
                  stream_.callbacks.first_after(stream_.completed()));
}

// A worker that waits for an earlier tick will do: its end comes back here, through advance().
void Completion::watch(order::Tick tick) {
  OARLOCK_ASSERT(stream_.monitor.held());
  if (tick <= stream_.completed() || tick > stream_.fifo.issued()) return;
  if (stream_.seeded()) return stream_.scheduler.become_candidate();
  if (stream_.queue() == nullptr) return;
  std::erase_if(watched_, [&](order::Tick watched) { return watched <= stream_.completed(); });
  if (std::ranges::any_of(watched_, [&](order::Tick watched) { return watched <= tick; })) return;
  const base::MustNotFail or_nobody_would_ask;
  watched_.push_back(tick);
  stream_.wait_on_worker(tick);
}

void Completion::complete(order::Tick tick) noexcept {
  StreamLock lock = stream_.monitor.lock();
  advance(tick, lock);
}

void Completion::query(const Marker& marker) noexcept {
  StreamLock lock = stream_.monitor.lock();
  const auto event = stream_.markers.queued_event(marker);
  if (!event) return;
  lock.unlock();
  try {
    std::int32_t done = 0;
    if (stream_.session().driver.try_call(&OarlockBackend::query_event, event->handle, &done)) {
      if (done == 0) return;
      HiddenFaults& hidden = stream_.hidden_faults;
      if (hidden.may_precede(marker.tick)) {
        if (hidden.try_settle(marker.tick)) return;
      } else if (hidden.inherit(marker.tick, /*may_block=*/false)) {
        return complete(marker.tick);
      }
    }
  } catch (...) {
    if (base::exiting()) return;
    stream_.failures.fail_in_queue(marker.tick);
  }
  lock.lock();
  watch(marker.tick);  // the vendor will not say, so a worker waits for it
}

void Completion::await_vendor(order::Tick tick,
                              driver::OpenDevice::Entry<OarlockStatus, void*> entry,
                              void* object) noexcept {
  try {
    stream_.session().driver.call(entry, object);
  } catch (...) {
    // A fault that is told only once may be of later work, so an earlier clear_error must keep it.
    stream_.failures.fail_in_queue(stream_.hidden_faults.possible() ? stream_.enqueued() : tick);
    if (base::exiting()) return;  // so it never completes, and what follows is skipped
    try {  // memory is reused after this, so make sure that it was not the wait itself that failed
      stream_.session().driver.call(entry, object);
    } catch (...) {  // perhaps for work that has come since, behind a clear_error
      if (stream_.hidden_faults.possible()) stream_.failures.fail_in_queue(stream_.enqueued());
    }
  }
  complete(tick);
}

void Completion::await_event(order::Tick tick, const VendorEvent& event) noexcept {
  HiddenFaults& hidden = stream_.hidden_faults;
  if (!hidden.inherit(tick, /*may_block=*/true)) return;
  if (!hidden.may_precede(tick)) {
    return await_vendor(tick, &OarlockBackend::synchronize_event, event.handle);
  }
  try {
    if (hidden.may_check()) {
      stream_.session().driver.call(&OarlockBackend::synchronize_event, event.handle);
      if (hidden.try_settle(tick)) return;
    }
  } catch (...) {
    if (base::exiting()) return;
    stream_.failures.fail_in_queue(tick);
  }
  hidden.settle(tick);
}

void Completion::await_queue(order::Tick tick) noexcept {
  if (stream_.hidden_faults.possible()) return stream_.hidden_faults.settle_queue(tick);
  if (stream_.hidden_faults.inherit(tick, /*may_block=*/true)) drain_queue(tick);
}

void Completion::drain_queue(order::Tick tick) noexcept {
  stream_.foreign.outlast_capture();
  await_vendor(tick, &OarlockBackend::synchronize_queue, stream_.queue());
}

}  // namespace oarlock::detail
