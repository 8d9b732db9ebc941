// Learning that work has ended, and telling those who asked.
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "runtime/stream_state.hpp"
#include "runtime/work.hpp"

namespace oarlock::detail {

void StreamState::advance(Tick issued, Tick completed, Lock& lock) {
  issued_ = std::max(issued_, issued);
  if (completed > this->completed()) {
    while (!markers_.empty() && markers_.front()->tick <= completed) {
      const MarkerPtr marker = markers_.pop();
      if (!marker->timing) marker->event.reset();
    }
    auto& awaited = resources.awaited;
    while (!awaited.empty() && awaited.front().tick <= completed) awaited.pop();
    set_completed(completed);
  }
  // On an exposed stream, others' work can be complete before it counts as issued.
  if (std::max(issued_, this->completed()) >= wake_at_ || lost_) {
    wake_at_ = order::never;
    changed_.notify_all();
  }
  if (on_issue_.empty() && on_completion_.empty() && callbacks_.empty()) return;

  start_callbacks();
  const auto wake_due = [&](std::vector<Wanted>& list, Tick reached) {
    while (!list.empty() && list.front().tick <= reached) {
      std::pop_heap(list.begin(), list.end());
      std::shared_ptr<Listener> listener = std::move(list.back().listener);
      list.pop_back();
      lock.unlock();
      std::exchange(listener, nullptr)->wake();
      lock.lock();
    }
  };
  wake_due(on_issue_, issued_);
  wake_due(on_completion_, this->completed());
  watch(first_wanted());
}

void StreamState::complete(Tick tick) noexcept {
  Lock lock(mutex_);
  advance(0, tick, lock);
}

// The exception being handled came from asking about `tick`. The vendor does not say which work
// failed, so all that has not been seen to succeed has.
void StreamState::fail_in_queue(Tick tick) noexcept { fail_issued(0, tick, current_failure()); }

void StreamState::fail_issued(Tick first, Tick tick, const Failure& failure) noexcept {
  const std::lock_guard lock(mutex_);
  const bool cleared = tick < cleared_at_;
  for (std::size_t index = 0; index < markers_.size(); ++index) {
    Marker& marker = *markers_[index];
    const bool affected = marker.tick >= first && (!cleared || marker.tick < cleared_at_);
    if (affected && !marker.failure && marker.tick <= issued()) marker.failure = failure;
  }
  if (cleared || failure_) return;
  failure_ = failure;
  failed_at_ = first;
  failed_ = true;
}

void StreamState::lose(const Failure& fault) noexcept {
  Lock lock(mutex_);
  lost_ = true;
  failure_ = fault;
  failed_at_ = 0;
  failed_ = true;
  for (std::size_t index = 0; index < markers_.size(); ++index) {
    if (!markers_[index]->failure) markers_[index]->failure = fault;
  }
  advance(issued(), issued(), lock);
}

std::shared_ptr<VendorEvent> StreamState::queued_event(const Marker& marker) {
  return completed() < marker.tick && issued() >= marker.tick ? marker.event : nullptr;
}

void StreamState::await_vendor(Tick tick, driver::OpenDevice::Entry<OarlockStatus, void*> entry,
                               void* object) noexcept {
  try {
    session_->driver.call(entry, object);
  } catch (...) {
    if (base::exiting()) return;
    fail_in_queue(tick);
    try {  // memory is reused after this, so make sure that it was not the wait itself that failed
      session_->driver.call(entry, object);
    } catch (...) {
    }
  }
  complete(tick);
}

void StreamState::await_event(Tick tick, const VendorEvent& event) noexcept {
  await_vendor(tick, &OarlockBackend::synchronize_event, event.handle);
}

void StreamState::await_queue(Tick tick) noexcept {
  // Waiting would ruin the owner's capture. The program's own calls have been refused by now.
  while (adopted_ && capturing()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  await_vendor(tick, &OarlockBackend::synchronize_queue, queue_);
}

void StreamState::query(const Marker& marker) noexcept {
  Lock lock(mutex_);
  const auto event = queued_event(marker);
  if (!event) return;
  lock.unlock();
  try {
    std::int32_t done = 0;
    if (session_->driver.try_call(&OarlockBackend::query_event, event->handle, &done)) {
      if (done != 0) complete(marker.tick);
      return;
    }
  } catch (...) {
    if (base::exiting()) return;
    fail_in_queue(marker.tick);
  }
  lock.lock();
  watch(marker.tick);  // the vendor will not say, so a worker waits for it
}

// Now and then, so that a program that never waits does not hold ever more vendor events.
void StreamState::bound_markers() noexcept {
  constexpr std::size_t period = 32;
  Lock lock(mutex_);
  if (++markers_recorded_ % period != 0 || markers_.size() < period) return;
  const MarkerPtr recent = markers_[markers_.size() - period / 2];
  const MarkerPtr early = markers_[period / 2];
  const MarkerPtr middle = markers_[markers_.size() / 2];
  lock.unlock();
  for (const MarkerPtr& marker : {recent, middle, early}) query(*marker);
}

bool StreamState::poll(Tick tick) noexcept {
  if (completed() >= tick) return true;
  if (queue_ == nullptr || !session_->device.backend.callable()) return false;
  if (const MarkerPtr marker = marker_covering(tick)) query(*marker);
  return completed() >= tick;
}

void StreamState::want(std::vector<Wanted>& list, Tick tick, std::shared_ptr<Listener> listener) {
  list.push_back({tick, std::move(listener)});
  std::push_heap(list.begin(), list.end());
}

bool StreamState::notify(Tick tick, std::shared_ptr<Listener> listener) {
  const std::lock_guard lock(mutex_);
  if (completed() >= tick) return false;
  want(on_completion_, tick, std::move(listener));
  watch(tick);
  return true;
}

order::Tick StreamState::first_wanted() const noexcept {
  const auto callback = callbacks_.upper_bound(completed());
  return std::min(on_completion_.empty() ? order::never : on_completion_.front().tick,
                  callback == callbacks_.end() ? order::never : callback->first);
}

// Has a worker wait for a tick in the vendor's queue, unless one waits for an earlier tick: its end
// comes back here.
void StreamState::watch(Tick tick) {
  if (queue_ == nullptr || seeded_ || tick <= completed() || tick > issued()) return;
  std::erase_if(watched_, [&](Tick watched) { return watched <= completed(); });
  if (std::ranges::any_of(watched_, [&](Tick watched) { return watched <= tick; })) return;
  watched_.push_back(tick);
  post([self = shared_from_this(), tick] {
    while (!self->wait(tick) && !base::exiting()) {  // it is being captured
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  });
}

void StreamState::add_callback(Tick tick, MarkerPtr marker, Function<void(const Error*)> callback) {
  std::multimap<Tick, Callback> one;  // moving user code is user code too, so not under the lock
  one.emplace(tick, Callback{std::move(marker), std::move(callback)});
  const std::lock_guard lock(mutex_);
  callbacks_.insert(one.extract(one.begin()));
  start_callbacks();
  watch(tick);
}

void StreamState::start_callbacks() {
  if (calling_back_ || callbacks_.empty() || callbacks_.begin()->first > completed()) return;
  calling_back_ = true;
  callback_thread_ = 0;
  post([self = shared_from_this()] { self->run_callbacks(); });
}

// Whoever waits for the whole device finds callbacks through the session's list of streams.
void StreamState::leave_session_if_done() {
  if (forgotten_ && callbacks_.empty() && callback_tick_ == order::never) {
    session_->remove_stream(*this);
  }
}

void StreamState::run_callbacks() noexcept {
  Lock lock(mutex_);
  while (!callbacks_.empty() && callbacks_.begin()->first <= completed() && !base::exiting()) {
    auto entry = callbacks_.extract(callbacks_.begin());
    callback_tick_ = entry.key();
    if (seeded_) callback_thread_ = ::gettid();
    const Failure failure = entry.mapped().marker ? entry.mapped().marker->failure : nullptr;
    if (failure) failure->seen = true;
    lock.unlock();
    {
      Callback& callback = entry.mapped();
      const TaskFrame frame(*this, entry.key(), TaskFrame::Kind::callback,
                            callback.marker ? callback.marker->moment : nullptr);
      run_and_log("an event's callback",
                  [&] { callback.function(failure ? &failure->error : nullptr); });
      entry = {};
    }
    if (session_->inherited()) return;
    lock.lock();
    callback_tick_ = order::never;
    leave_session_if_done();
    changed_.notify_all();
  }
  calling_back_ = false;
  changed_.notify_all();
}

}  // namespace oarlock::detail
