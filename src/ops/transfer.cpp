#include "ops/transfer.hpp"

#include <exception>

#include "command/work.hpp"
#include "device/workers.hpp"
#include "memory/host_pins.hpp"
#include "memory/pools.hpp"
#include "ops/host_memory.hpp"

namespace oarlock::detail {
namespace {

// Offers the copy to a vendor whole, then row by row. False if any part is declined.
bool copy_by_vendor(Work& work, Session& session, const Span& destination, const Span& source) {
  const driver::Backend& backend = session.device.backend;
  if (backend.table().copy == nullptr ||
      !prepare_vendor_copy(session, destination.start, source.start)) {
    return false;
  }
  const auto offer = [&](Location to, Location from, std::uint64_t bytes, std::uint64_t rows) {
    if (must_bypass_vendor(backend, to, (rows - 1) * destination.pitch + bytes) ||
        must_bypass_vendor(backend, from, (rows - 1) * source.pitch + bytes)) {
      return false;
    }
    const OarlockMemory target = to.for_backend(backend);
    const OarlockMemory origin = from.for_backend(backend);
    const OarlockCopy copy{sizeof copy,
                           &target,
                           &origin,
                           bytes,
                           rows,
                           rows == 1 ? bytes : destination.pitch,
                           rows == 1 ? bytes : source.pitch};
    const bool taken =
        session.driver.try_call(&OarlockBackend::copy, work.for_backend(session), &copy);
    if (taken) work.note_queued();
    return taken;
  };
  const std::uint64_t limit = transfer_limit(session);
  // A vendor may check all the addresses from the first row to the last.
  if (source.count > 1 && source.count * source.bytes <= limit && !source.may_cross_holes() &&
      !destination.may_cross_holes() &&
      offer(destination.start, source.start, source.bytes, source.count)) {
    return true;
  }
  // Many narrow rows to or from dense device memory go faster packed by the host.
  const auto packable = [](const Span& host, const Span& device) {
    return host.start.on_host() && device.dense() && host.count > 64 && host.bytes < 4 * base::kib;
  };
  if (packable(destination, source) || packable(source, destination)) return false;
  for (std::uint64_t row = 0; row < source.count; ++row) {
    for (std::uint64_t done = 0, bytes = 0; done < source.bytes; done += bytes) {
      const Location to = destination.row(row) + done, from = source.row(row) + done;
      bytes = before_next_seam(to, before_next_seam(from, std::min(limit, source.bytes - done)));
      if (!offer(to, from, bytes, 1)) return false;
    }
  }
  return true;
}

void read_from_device(std::byte* destination, Location source, std::uint64_t bytes) {
  Session& session = source.owner();
  for (std::uint64_t done = 0, part = 0; done < bytes; done += part) {
    part = std::min(transfer_limit(session), bytes - done);
    session.driver.call(&OarlockBackend::read, source.region->handle, source.offset + done,
                        static_cast<void*>(destination + done), part);
  }
}

// Dense rows on both sides are one row.
void merge_rows(Span& destination, Span& source) {
  if (!destination.dense() || !source.dense()) return;
  const std::uint64_t bytes = source.count * source.bytes;
  destination = {destination.start, bytes, 1, bytes};
  source = {source.start, bytes, 1, bytes};
}

// With the required entries alone. At least one side is on the host.
void copy_directly(const Sink& stream, Span destination, Span source) {
  merge_rows(destination, source);
  if (destination.start.on_host() && source.start.on_host()) {
    return copy_on_host(stream, destination, source);
  }
  for (std::uint64_t row = 0; row < source.count; ++row) {
    if (source.start.on_host()) {
      write_to_device(destination.row(row), source.row(row).address(), source.bytes);
    } else {
      read_from_device(destination.row(row).address(), source.row(row), source.bytes);
    }
  }
}

// Work that a worker starts if one is free in time, and that finish() does otherwise.
class Background final : public Job {
 public:
  explicit Background(Function<void()> body) : body_(std::move(body)) {}

  void run_job() noexcept override {
    const std::lock_guard lock(running_);
    if (!body_) return;
    try {
      std::exchange(body_, nullptr)();
    } catch (...) {
      failure_ = std::current_exception();
    }
  }
  void finish() {
    run_job();
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  base::Mutex<base::Rank::staged_copy> running_;
  Function<void()> body_;
  std::exception_ptr failure_;
};

bool is_seeded(Location location) {
  return location.region->session != nullptr && location.owner().device.seed;
}

// Through two chunks of host memory: one is written out while the other is read in.
void copy_staged(Work& work, const Span& destination, const Span& source) {
  const std::uint64_t width = std::min<std::uint64_t>(source.bytes, chunk_bytes);
  const std::uint64_t height = std::min(source.count, chunk_bytes / width);
  const bool overlapped = (width < source.bytes || height < source.count) &&
                          !is_seeded(destination.start) && !is_seeded(source.start);
  const Chunk chunks(work, width * height * (overlapped ? 2 : 1));
  std::shared_ptr<Background> writing;
  std::uint64_t turn = 0;
  try {
    for (std::uint64_t row = 0; row < source.count; row += height) {
      for (std::uint64_t column = 0; column < source.bytes; column += width) {
        const std::uint64_t bytes = std::min(width, source.bytes - column);
        const std::uint64_t rows = std::min(height, source.count - row);
        const Span chunk{chunks.location + (overlapped ? turn++ % 2 * width * height : 0), bytes,
                         rows, bytes};
        const Span target{destination.row(row) + column, bytes, rows, destination.pitch};
        copy_directly(work.stream, chunk, {source.row(row) + column, bytes, rows, source.pitch});
        if (writing) writing->finish();
        writing = std::make_shared<Background>(
            [&stream = work.stream, target, chunk] { copy_directly(stream, target, chunk); });
        overlapped ? post(std::shared_ptr<Job>(writing)) : writing->finish();
      }
    }
    writing->finish();
  } catch (...) {
    if (writing) writing->run_job();  // it uses the chunks
    throw;
  }
}

}  // namespace

std::uint64_t transfer_limit(const Session& session) noexcept {
  const std::uint64_t limit = session.limits.max_transfer_bytes;
  return base::round_down(limit == 0 ? UINT64_MAX : std::max<std::uint64_t>(limit, 8), 8);
}

bool may_queue_copy(const Work& work, Location destination, Location source) {
  Session& session = work.stream.session();
  const auto is_own = [&](Location side) { return !side.on_host() && &side.owner() == &session; };
  return work.queue() != nullptr && (is_own(destination) || is_own(source)) &&
         session.device.has(Feature::async_copy);
}

bool prepare_vendor_copy(Session& session, Location destination, Location source) {
  const driver::Backend& backend = session.device.backend;
  if (!destination.visible_to(backend) || !source.visible_to(backend)) return false;
  for (const Location side : {destination, source}) {
    if (!side.on_host()) session.reach(side.owner());  // a vendor may copy without access, too
  }
  return true;
}

void write_to_device(Location destination, const std::byte* source, std::uint64_t bytes) {
  Session& session = destination.owner();
  for (std::uint64_t done = 0, part = 0; done < bytes; done += part) {
    part = std::min(transfer_limit(session), bytes - done);
    session.driver.call(&OarlockBackend::write, destination.region->handle,
                        destination.offset + done, static_cast<const void*>(source + done), part);
  }
}

Chunk::Chunk(Work& work, std::size_t bytes) {
  try {
    pinned_ = allocate_staging(work.stream, bytes);
    location = Internal::record(pinned_)->location;
  } catch (const Error& error) {  // pinning only makes it faster
    if (error.code() != ErrorCode::out_of_memory) throw;
    ordinary_.reset(new std::byte[bytes]);
    location = Location::ordinary(ordinary_.get());
  }
}

Chunk::~Chunk() {
  if (Internal::record(pinned_) != nullptr) BufferRecord::drop_after(std::move(pinned_), 0);
}

CopyCommand::CopyCommand(const char* name, Span destination, Span source)
    : Command(Role::work), name_(name), destination_(destination), source_(source) {
  merge_rows(destination_, source_);
  bytes = source.count * source.bytes;
}

Step CopyCommand::issue(Work& work) const {
  const Location to = destination_.start;
  const Location from = source_.start;
  if (to.on_host() && from.on_host()) {
    constexpr std::uint64_t cost_of_a_row = 64;
    if (!work.is_quick(source_.count * std::max(source_.bytes, cost_of_a_row))) {
      return Step::needs_host;
    }
    copy_on_host(work.stream, destination_, source_);
    return Step::finished;
  }
  const bool queued = may_queue_copy(work, to, from) &&
                      copy_by_vendor(work, work.stream.session(), destination_, source_);
  return queued ? Step::queued : Step::needs_host;
}

std::optional<OarlockWorkKind> CopyCommand::queued_as(Session& session) const {
  const auto is_own = [&](Location side) { return !side.on_host() && &side.owner() == &session; };
  if (!is_own(destination_.start) && !is_own(source_.start)) return std::nullopt;
  if (!session.device.has(Feature::async_copy)) return std::nullopt;
  return OARLOCK_WORK_COPY;
}

EntryPtr CopyCommand::relocated(const Relocation& moved) const {
  Span to = destination_, from = source_;
  to.start = moved(to.start);
  from.start = moved(from.start);
  return one_shot<CopyCommand>(name_, to, from);
}

void CopyCommand::run(Work& work) const {
  const Location to = destination_.start;
  const Location from = source_.start;
  if (to.on_host() && from.on_host()) return copy_on_host(work.stream, destination_, source_);
  if (copy_by_vendor(work, (from.on_host() ? to : from).owner(), destination_, source_)) return;
  const Span& on_device = from.on_host() ? destination_ : source_;
  const bool packs = source_.count > 1 && on_device.dense() && source_.bytes < 64 * base::kib;
  const Span& other = from.on_host() ? source_ : destination_;
  if (other.start.on_host() && !packs &&
      !must_bypass_vendor(on_device.start.owner().device.backend, other.start, other.extent())) {
    return copy_directly(work.stream, destination_, source_);
  }
  copy_staged(work, destination_, source_);
}

}  // namespace oarlock::detail
