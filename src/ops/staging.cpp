// Stream::upload and Stream::download: copies with the caller's ordinary memory.
#include <oarlock/interrupt.hpp>
#include <oarlock/stream.hpp>

#include "base/format.hpp"
#include "base/interrupt.hpp"
#include "command/recording_sink.hpp"
#include "device/stranded.hpp"
#include "memory/pools.hpp"
#include "ops/host_memory.hpp"
#include "ops/transfer.hpp"
#include "stream/deadlock_check.hpp"
#include "stream/live_stream.hpp"

namespace oarlock {
namespace detail {
namespace {

constexpr std::size_t chunks_in_flight = 4;

void check_host_range(const char* name, const Claim& claim, const void* ordinary,
                      std::size_t bytes) {
  if (bytes != claim.size()) {
    base::fail(ErrorCode::invalid_argument,
               "{}: the host range has {} bytes and the view {}; slice them to one size", name,
               bytes, claim.size());
  }
  if (overlap({claim.location, bytes}, {Location::ordinary(ordinary), bytes})) {
    base::fail(ErrorCode::invalid_argument, "{}: the host range of {} bytes overlaps {} itself",
               name, bytes, claim.describe());
  }
}

// The device's side of an upload or download.
struct Transfer {
  LiveStream& stream;
  const char* name;
  Access access;
  Claims pinned{};  // for the whole call
  Location location{};

  Transfer(const Stream& handle, const char* name, const Access& access, const void* ordinary,
           std::size_t bytes)
      : stream(LiveStream::of(handle, name)), name(name), access(access) {
    const Claim& claim = pinned.add(access, name);
    location = claim.location;
    check_host_range(name, claim, ordinary, bytes);
    if (pinned.names_reservation()) pinned.require_committed(name);
  }

  // Whether the vendor can copy it in the queue, given pinned memory.
  [[nodiscard]] bool in_queue() const {
    return !location.on_host() && &location.owner() == &stream.session() &&
           stream.queue() != nullptr && stream.session().device.has(Feature::async_copy);
  }

  [[nodiscard]] EntryPtr copy(std::size_t offset, Location host, std::size_t bytes) const {
    const Span here{host, bytes};
    const Span there{location + offset, bytes};
    return one_shot<CopyCommand>(name, access.write ? there : here, access.write ? here : there);
  }

  // All of it, on the caller.
  [[nodiscard]] bool copy_if_idle(Location host, std::size_t bytes, MarkerPtr* marker = nullptr) {
    return stream.run_if_idle(copy(0, host, bytes), pinned, marker);
  }

  // Each part declares the whole view, so that it is refused before any has been enqueued.
  order::Tick enqueue(EntryPtr part, MarkerPtr* marker = nullptr) const {
    Claims claims;
    claims.add(access, name);
    return stream.enqueue(std::move(part), &claims, marker);
  }
};

Location start_of(const Buffer& chunk) { return Internal::record(chunk)->location; }

/// A copy from bytes of its own.
class RecordedUpload final : public Command {
 public:
  RecordedUpload(Location destination, std::shared_ptr<const Buffer> kept)
      : Command(Role::work),
        destination_(destination),
        kept_(std::move(kept)),
        copy_("upload", {destination, kept_->size()}, {start_of(*kept_), kept_->size()}) {
    Internal::record(*kept_)->make_room_for_use(/*write=*/false);
  }

  std::string_view name() const noexcept override { return copy_.name(); }
  Step issue(Work& work) const override { return copy_.issue(work); }
  void run(Work& work) const override { copy_.run(work); }
  EntryPtr relocated(const Relocation& moved) const override {
    return one_shot<RecordedUpload>(moved(destination_), kept_);
  }
  std::optional<OarlockWorkKind> queued_as(Session& session) const override {
    return copy_.queued_as(session);
  }
  void keep_until(const order::Point& last_replay) const noexcept override {
    Internal::record(*kept_)->note_use(Progress::of(last_replay), last_replay.tick);
  }

 private:
  Location destination_;
  std::shared_ptr<const Buffer> kept_;
  CopyCommand copy_;
};

void record_upload(RecordingSink& stream, const Access& access, const void* source,
                   std::size_t bytes) {
  Claims claims(stream);
  const Claim& claim = claims.add(access, "upload");
  check_host_range("upload", claim, source, bytes);
  if (bytes == 0) return;
  auto kept = std::make_shared<const Buffer>(stream.allocate_kept(bytes));
  copy_on_host(stream, {start_of(*kept), bytes}, {Location::ordinary(source), bytes});
  stream.enqueue(one_shot<RecordedUpload>(claim.location, std::move(kept)), &claims);
}

void await_download(LiveStream& stream, const Marker& marker) {
  // Even on a lost device, the caller's memory is in use until the operation has left the FIFO.
  stream.synchronize({marker.tick}, marker.clock);
  RaceChecker::host_waited(marker.moment);
  if (marker.failure) marker.failure->raise();
}

// The marker keeps that work's outcome, whatever other threads clear before the copy is enqueued.
void await_earlier_work(LiveStream& stream) {
  if (stream.completed() >= stream.enqueued()) return;
  const MarkerPtr marker = stream.markers.record();
  stream.synchronize({.tick = marker->tick, .ends_on_loss = true}, marker->clock);
  if (!marker->failure) return;
  RaceChecker::host_waited(marker->moment);
  marker->failure->raise();
}

// No copy may outlive the caller's memory, so none is left in the FIFO by a wait that can end
// early: one that may be interrupted, meet stranded work or, in a task, prove a deadlock.
bool download_directly(Transfer& transfer, void* destination, std::size_t bytes) {
  if (inside_task()) return false;
  LiveStream& stream = transfer.stream;
  const Location ordinary = Location::ordinary(destination);
  MarkerPtr arrived;
  order::Tick queued = 0;
  if (base::interruptible() || stranded::at_risk()) {
    stream.foreign.check_not_capturing();
    await_earlier_work(stream);
    if (!transfer.copy_if_idle(ordinary, bytes, &arrived)) return false;
  } else {
    queued = transfer.enqueue(transfer.copy(0, ordinary, bytes), &arrived);
  }
  try {
    await_download(stream, *arrived);
  } catch (...) {  // the risk may have begun since, or a capture, or the process's exit
    if (!stream.session().inherited()) stream.fifo.cancel(queued);
    throw;
  }
  return true;
}

void download_in_chunks(const Transfer& transfer, std::byte* destination, std::size_t bytes) {
  struct InFlight {
    Buffer chunk;
    MarkerPtr arrived;
  };
  std::array<InFlight, chunks_in_flight> ring;
  LiveStream& stream = transfer.stream;
  const std::size_t count = (bytes + chunk_bytes - 1) / chunk_bytes;
  const auto size_of_chunk = [&](std::size_t index) {
    return std::min(chunk_bytes, bytes - index * chunk_bytes);
  };
  std::size_t depth = std::min(count, ring.size());
  for (std::size_t index = 0; index < depth; ++index) {
    try {
      ring[index].chunk = allocate_staging(stream, size_of_chunk(index));
    } catch (const Error& error) {
      if (index == 0 || error.code() != ErrorCode::out_of_memory) throw;
      depth = index;
    }
  }
  const order::Tick before = stream.completed();
  for (std::size_t asked = 0, taken = 0; taken < count; ++taken) {
    for (; asked < std::min(count, taken + depth); ++asked) {
      InFlight& slot = ring[asked % depth];
      transfer.enqueue(
          transfer.copy(asked * chunk_bytes, start_of(slot.chunk), size_of_chunk(asked)),
          &slot.arrived);
    }
    const InFlight& slot = ring[taken % depth];
    // With only this copy and its marker ahead, the wait is brief, and quickest in the vendor's
    // call.
    std::optional<InterruptGuard> uninterrupted;
    if (slot.arrived->tick == before + 2) uninterrupted.emplace(nullptr);
    await_download(stream, *slot.arrived);
    copy_on_host(stream,
                 {Location::ordinary(destination + taken * chunk_bytes), size_of_chunk(taken)},
                 {start_of(slot.chunk), size_of_chunk(taken)});
  }
}

}  // namespace
}  // namespace detail

void Stream::upload_bytes(View destination, const void* source, std::size_t bytes,
                          SourceLine where) const {
  using namespace detail;
  if (auto* recording = RecordingSink::of(Sink::of(*this))) {
    return record_upload(*recording, {destination, true, where}, source, bytes);
  }
  Transfer transfer(*this, "upload", {destination, true, where}, source, bytes);
  LiveStream& stream = transfer.stream;
  if (bytes == 0) return;
  const Location ordinary = Location::ordinary(source);
  // The host moves the bytes either way, so once is better than twice.
  if (!transfer.in_queue() && transfer.copy_if_idle(ordinary, bytes)) return;
  for (std::size_t done = 0, part = 0; done < bytes; done += part) {
    part = std::min(chunk_bytes, bytes - done);
    {
      const Buffer chunk = allocate_staging(stream, part);
      copy_on_host(stream, {start_of(chunk), part}, {ordinary + done, part});
      transfer.enqueue(transfer.copy(done, start_of(chunk), part));
    }
    stream.uploads.add(part);
  }
}

void Stream::download_bytes(void* destination, std::size_t bytes, View source,
                            SourceLine where) const {
  using namespace detail;
  Transfer transfer(*this, "download", {source, false, where}, destination, bytes);
  LiveStream& stream = transfer.stream;
  if (inside_task()) {  // refused now, before anything is enqueued
    const DeadlockCheck check(stream, order::never, stream.clock(), /*with_callbacks=*/false);
  }
  if (bytes == 0) return await_download(stream, *stream.markers.record());
  if (transfer.in_queue() || !download_directly(transfer, destination, bytes)) {
    download_in_chunks(transfer, static_cast<std::byte*>(destination), bytes);
  }
}

}  // namespace oarlock
