// Making a reservation, and committing its pages.
#include "memory/pool/reservation.hpp"

#include "base/text.hpp"
#include "memory/pool/recorder.hpp"
#include "memory/pool/search.hpp"

namespace oarlock::detail {
namespace {

std::uint64_t page_size_for(const PoolState& pool, std::uint64_t wanted) {
  DeviceState& device = pool.session->device;
  const std::uint64_t least =
      device.has(Feature::virtual_memory) ? pool.session->limits.page_bytes : 0;
  if (least != 0 && (wanted % least != 0 || wanted > arena::Regions::max_bytes)) {
    base::fail(ErrorCode::invalid_argument,
               "{}: a reservation cannot have pages of {} bytes; use 0, or a multiple of "
               "MemoryInfo::page_bytes, {} ({} bytes), up to {}",
               device.id, wanted, format_bytes(least), least,
               format_bytes(arena::Regions::max_bytes));
  }
  return wanted != 0 ? wanted : least;
}

}  // namespace

Reservation::Reservation(PoolState& pool, PoolLane& lane, std::uint64_t page_bytes,
                         std::string_view label)
    : page_bytes(page_bytes), label(label), pool_(pool.shared_from_this()), lane_(lane) {}

BufferRecord* Reservation::make(PoolState& pool, Progress& stream, std::size_t bytes,
                                const ReserveOptions& options) {
  Session& session = *pool.session;
  session.check_process();
  const std::uint64_t page_bytes = page_size_for(pool, options.page_bytes);
  const std::uint64_t least_page = pool.geometry_.shape.page_bytes;
  if (least_page == 0 || bytes == 0) return nullptr;
  if (&stream.session() != &session) {
    base::fail(ErrorCode::invalid_argument,
               "{}: {} cannot reserve for {}; use a stream of the pool's own device",
               session.device.id, pool.describe(), stream.describe());
  }
  if (const Error* fault = session.driver.lost()) throw Error(*fault);

  PoolLane& lane = pool.lane_for(stream);
  const auto made = std::make_shared<Reservation>(pool, lane, page_bytes, options.label);
  if (pool.recorder != nullptr) {
    pool.recorder->open();
    made->recorded_stream_ = pool.recorder->number_of(stream.id());
  }
  const auto recycle = [](BufferRecord* unused) { unused->recycle(); };
  std::unique_ptr<BufferRecord, decltype(recycle)> record(&BufferRecord::take(), recycle);
  record->label = options.label;

  DriverSource& source = pool.source_;
  const auto take_addresses = [&](std::uint64_t size) {
    const std::optional<arena::Origin> origin = source.reserve(size);
    if (origin) made->region_ = {.origin = *origin, .range = {0, size}, .paged = true};
    return origin.has_value();
  };
  const std::uint64_t size = bytes < SIZE_MAX / 4 ? base::round_up(bytes, page_bytes) : 0;
  if (size == 0 || !take_addresses(size)) {
    session.reaper.drain_finished();  // dropped reservations may still have theirs
    if (size == 0 || !take_addresses(size)) {
      if (!take_addresses(least_page)) return nullptr;  // the driver does not offer it after all
      source.release(made->region_);
      pool.refuse();
      base::fail(ErrorCode::out_of_memory,
                 "{}: cannot reserve {} ({} bytes) of addresses{} from {}: the driver has no range "
                 "that long; reserve less, or drop other reservations",
                 session.device.id, format_bytes(bytes), bytes,
                 options.label.empty() ? "" : " for " + base::quoted(options.label),
                 pool.describe());
    }
  }
  try {
    pool.reservations.add(*made);
  } catch (...) {
    source.release(made->region_);
    throw;
  }

  static_cast<Region*>(made->region_.origin.handle)->hole_bytes = page_bytes;
  record->location = DriverSource::locate(made->region_, 0);
  record->size = bytes;
  record->source = record->reservation = made.get();
  record->stream = &stream;
  record->fence = 0;
  {
    const std::lock_guard lock(lane.lock);
    ++lane.live;
  }
  return made->record_ = record.release();
}

Reservation::Range Reservation::pages_touching(Range bytes) const noexcept {
  if (bytes.empty()) return {};
  return {base::round_down(bytes.begin, page_bytes), base::round_up(bytes.end, page_bytes)};
}

std::uint64_t Reservation::committed_bytes(Range bytes) {
  const Lock lock(mutex_);
  return committed_.bytes_in(bytes);
}

bool Reservation::has_any(View view) {
  const std::uint64_t begin = Internal::offset(view);
  const Lock lock(mutex_);
  return committed_.first_run({begin, begin + view.size()}).has_value();
}

std::optional<std::uint64_t> Reservation::bytes_in_use() {
  const Lock lock(mutex_);
  return dropped_ ? std::nullopt : std::optional(committed_bytes_);
}

bool Reservation::commit(Range bytes, Progress& stream, bool wait) {
  PoolState& pool = *pool_;
  const Range pages = pages_touching(bytes);
  // A call on an adopted stream blocks while a wait for another stream is in its FIFO.
  if (!wait && stream.adopted() && is_leaving_others(pages, stream)) return false;
  const std::uint64_t wanted = pages.size() - committed_bytes(pages);
  if (wanted == 0) return true;
  if (const Error* fault = pool.session->driver.lost()) throw Error(*fault);
  if (pool.memory_->overdrawn()) pool.memory_->repay();

  const std::uint64_t fresh = arena::total_size(unmapped(pages));
  if (fresh != 0 || !map(pages)) {
    const AllocateOptions options{.label = label, .wait = wait};
    const Wish wish{stream, wanted, options};
    if (!PoolState::Search(pool, lane_, {fresh}, wish).run([&] { return map(pages); })) {
      pool.refuse();
      return false;
    }
  }
  if (tracing()) pool.trace_use();
  return true;
}

void Reservation::throw_out_of_memory(Range bytes) {
  const Range pages = pages_touching(bytes);
  pool_->throw_out_of_memory(pages.size() - committed_bytes(pages), {.label = label}, "commit");
}

bool Reservation::is_leaving_others(Range pages, const Progress& stream) {
  poll();
  bool busy = false;
  const auto look = [&](Range /*run*/, const SharedDeparture& departure) {
    for (const order::Point& point : departure->after) {
      busy |= point.timeline.get() != &stream && !point.complete();
    }
  };
  const Lock lock(mutex_);
  leaving_.for_each_run(pages, look);
  taken_back_.for_each_run(pages, look);
  return busy;
}

std::vector<Reservation::Range> Reservation::unmapped(Range pages) {
  std::vector<Range> gaps;
  const Lock lock(mutex_);
  if (const auto stuck = stuck_.first_run(pages)) {
    base::fail(ErrorCode::vendor,
               "{}: the driver failed to unmap bytes {} to {} of {}, so nothing can be committed "
               "there again; use other pages, or a new reservation",
               pool_->session->device.id, stuck->begin, stuck->end,
               label.empty() ? "a reservation" : "reservation " + base::quoted(label));
  }
  committed_.for_each_gap(pages, [&](Range uncommitted) {
    leaving_.for_each_gap(uncommitted, [&](Range gap) { gaps.push_back(gap); });
  });
  return gaps;
}

/// All of them or none, with the room that there is now.
bool Reservation::map(Range pages) {
  DriverSource& source = pool_->source_;
  const std::lock_guard mapping(mapping_);
  const std::vector<Range> gaps = unmapped(pages);
  if (arena::total_size(gaps) > std::min(source.budget.room(), source.shared_room())) return false;
  std::size_t done = 0;
  const auto undo = [&] {
    while (done != 0) unmap(gaps[--done]);
  };
  try {
    while (done < gaps.size() && source.map(region_, gaps[done], page_bytes)) ++done;
  } catch (...) {
    undo();
    throw;
  }
  if (done < gaps.size()) {
    undo();
    return false;
  }
  mark_committed(pages);
  return true;
}

void Reservation::unmap(Range pages) noexcept {
  if (pool_->source_.unmap(region_, pages)) return;
  const Lock lock(mutex_);
  stuck_.assign(pages);
}

/// They are all mapped.
void Reservation::mark_committed(Range pages) noexcept {
  const Lock lock(mutex_);
  leaving_.for_each_run(pages, [&](Range run, const SharedDeparture& departure) {
    if (!departure->work_has_ended()) taken_back_.assign(run, departure);
    departure->bytes -= run.size();
    if (departure->bytes == 0) departures_.erase(departure->number);
  });
  leaving_.erase(pages);
  std::uint64_t added = 0;
  committed_.for_each_gap(pages, [&](Range run) {
    added += run.size();
    if (Recorder* recorder = pool_->recorder) {
      recorder->committed(this, run, page_bytes, recorded_stream_);
    }
  });
  if (added == 0) return;
  committed_.assign(pages);
  committed_bytes_ += added;
  pool_->reservations.committed_bytes += added;

  std::unique_lock held(lane_.lock);
  if (pool_->meter.can_add(lane_.share, added)) return pool_->meter.add(lane_.share, added);
  held.unlock();
  const PoolState::Stop stop(pool_->heap_);
  pool_->meter.add_and_review(lane_.share, added);
}

}  // namespace oarlock::detail
