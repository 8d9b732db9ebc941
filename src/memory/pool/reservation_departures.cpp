// A reservation's pages, from their decommit until the driver has them back.
#include "base/deadline.hpp"
#include "base/sizes.hpp"
#include "memory/pool/pool.hpp"
#include "memory/pool/recorder.hpp"

namespace oarlock::detail {

bool Reservation::Departure::work_has_ended() const noexcept {
  return std::ranges::all_of(after, &order::Point::complete);
}

bool Reservation::Departure::awaits(const TaskFrame* task) const noexcept {
  return task != nullptr && task->kind == TaskFrame::Kind::command &&
         std::ranges::any_of(after, [&](const order::Point& point) {
           return point.timeline.get() == &task->stream && point.tick >= task->tick;
         });
}

Reservation::Range Reservation::decommit(Range bytes, Progress& stream) {
  BufferRecord& record = *record_;
  // The last page may reach past the buffer's end, where no range can.
  const Range pages{
      base::round_up(bytes.begin, page_bytes),
      bytes.end == record.size ? region_.range.end : base::round_down(bytes.end, page_bytes)};
  if (pages.empty()) return {};
  if (&stream != record.stream) {
    record.make_room_for_use(/*write=*/false);
    record.note_use(stream, stream.frontier());
  }
  const order::Tick own_tick = record.stream->frontier();
  {
    const base::HeldLog held_log;
    Lock lock(mutex_);
    if (committed_.first_run(pages)) send_away(pages, own_tick, lock);
  }
  if (tracing()) pool_->trace_use();
  return pages.within({0, record.size});
}

void Reservation::release(BufferRecord& record, order::Tick tick) noexcept {
  const auto self = shared_from_this();
  {
    const base::HeldLog held_log;
    Lock lock(mutex_);
    dropped_ = true;
    send_away(region_.range, tick, lock);
  }
  if (tracing()) pool_->trace_use();
  record.reservation = nullptr;
  record.recycle();
  lane_.count_out();
}

/// Lets go of the lock.
void Reservation::send_away(Range pages, order::Tick own_tick, Lock& lock) noexcept {
  const base::MustNotFail in_a_destructor;
  const auto departure = std::allocate_shared<Departure>(
      base::Allocator<Departure>(), Departure{++last_number_, pages, 0, holds_});
  own_tick_ = std::max(own_tick_, own_tick);
  note_users(*departure);
  committed_.for_each_run(pages, [&](Range run, std::monostate /*none*/) {
    leaving_.assign(run, departure);
    departure->bytes += run.size();
    if (Recorder* recorder = pool_->recorder) recorder->decommitted(this, run, page_bytes);
  });
  committed_.erase(pages);
  taken_back_.erase(pages);
  departures_.emplace(departure->number, departure);
  committed_bytes_ -= departure->bytes;
  pool_->reservations.committed_bytes -= departure->bytes;
  pool_->reservations.set_unsettled(*this, true);
  {
    const std::lock_guard held(lane_.lock);
    pool_->meter.remove(lane_.share, departure->bytes);
  }
  if (departure->holds == 0) return give_back_after(*departure, lock);
  lock.unlock();
}

void Reservation::note_users(Departure& departure) noexcept {
  const base::MustNotFail in_a_destructor;
  own_tick_ = std::max<order::Tick>(own_tick_, record_->own_use);
  base::Vector<order::Point> users;
  const auto add = [&](const order::Point& use) {
    if (!use.complete()) users.push_back(use);
  };
  add({record_->stream->shared_from_this(), own_tick_});
  {
    const std::lock_guard held(record_->lock);
    std::ranges::for_each(record_->uses, add);
  }
  departure.after.swap(users);
}

/// Lets go of the lock.
void Reservation::give_back_after(const Departure& departure, Lock& lock) noexcept {
  const base::MustNotFail in_a_destructor;
  const base::Vector<order::Point> after = departure.after;
  lock.unlock();
  pool_->session->reaper.add(after, [self = shared_from_this()] {
    self->give_back();
    self->pool_->restore_floor();
  });
}

std::uint64_t Reservation::hold() noexcept {
  const Lock lock(mutex_);
  ++holds_;
  return last_number_;
}

void Reservation::end_hold(std::uint64_t hold) noexcept {
  if (pool_->session->inherited()) return;
  Lock lock(mutex_);
  --holds_;
  const Departure* latest = nullptr;
  for (auto later = departures_.upper_bound(hold); later != departures_.end(); ++later) {
    Departure& departure = *later->second;
    if (--departure.holds != 0) continue;
    note_users(departure);
    latest = &departure;
  }
  if (latest == nullptr) return;
  hold_ended_.notify_all();
  give_back_after(*latest, lock);
}

bool Reservation::await_holds() {
  Lock lock(mutex_);
  if (departures_.empty()) return false;
  const SharedDeparture first = departures_.begin()->second;
  if (first->holds == 0 || !first->work_has_ended()) return false;
  return base::Deadline(stall_time).wait(hold_ended_, lock, [&] {
    return first->holds == 0 || first->bytes == 0;
  });
}

void Reservation::add_to(Backlog& backlog) {
  const Lock lock(mutex_);
  for (const auto& [number, departure] : departures_) {
    std::uint64_t bytes = departure->bytes;
    for (const order::Point& point : departure->after) {
      if (point.complete()) continue;
      backlog.add(Progress::of(point), point.tick, point.tick, std::exchange(bytes, 0));
    }
  }
}

void Reservation::poll() {
  Backlog backlog;
  Lock lock(mutex_);
  if (departures_.empty()) return;
  for (const auto& end : {departures_.begin(), std::prev(departures_.end())}) {
    for (const order::Point& point : end->second->after) {
      backlog.add(Progress::of(point), point.tick, point.tick);
    }
  }
  lock.unlock();
  backlog.poll();
}

void Reservation::give_back() noexcept {
  const std::lock_guard mapping(mapping_);
  Lock lock(mutex_);
  while (!departures_.empty()) {
    const SharedDeparture first = departures_.begin()->second;
    if (first->holds != 0 || !first->work_has_ended()) return;
    while (first->bytes != 0) {
      const Range run = *leaving_.first_run(first->range);
      first->range.begin = run.end;
      if (leaving_.at(run.begin) != first) continue;
      leaving_.erase(run);
      first->bytes -= run.size();
      lock.unlock();
      unmap(run);
      lock.lock();
    }
    departures_.erase(first->number);
  }
  const bool last = dropped_;
  if (last && region_.origin.handle != nullptr) {
    lock.unlock();
    pool_->source_.release(region_);
    region_.origin = {};
    lock.lock();
  }
  pool_->reservations.set_unsettled(*this, false);
  if (last) pool_->reservations.remove(*this);
}

}  // namespace oarlock::detail
