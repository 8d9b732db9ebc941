// Stream::upload and Stream::download: copies with the caller's ordinary memory.
#include <oarlock/interrupt.hpp>
#include <oarlock/stream.hpp>

#include "base/format.hpp"
#include "base/interrupt.hpp"
#include "runtime/claims.hpp"
#include "runtime/host_memory.hpp"
#include "runtime/stranded.hpp"
#include "runtime/stream_state.hpp"
#include "runtime/transfer.hpp"

namespace oarlock {
namespace detail {
namespace {

constexpr std::size_t most_staged_bytes = 64 * base::mib;
constexpr std::size_t chunks_in_flight = 4;

// Notes the stream's failure as the copy ends. A marker behind it would miss one that another
// thread cleared in between, and the caller would take bytes that never came.
class DownloadOperation final : public CopyOperation {
 public:
  DownloadOperation(StreamState& stream, Span destination, Span source,
                    std::shared_ptr<Failure> outcome)
      : CopyOperation("download", destination, source),
        stream_(stream),
        outcome_(std::move(outcome)) {}
  ~DownloadOperation() override { *outcome_ = stream_.failure_at(tick); }

 private:
  StreamState& stream_;
  std::shared_ptr<Failure> outcome_;
};

// The device's side of an upload or download.
struct Transfer {
  StreamState& stream;
  const char* name;
  Access access;
  Claims pinned{};  // for the whole call
  Location location{};
  std::shared_ptr<Failure> outcome{};  // of the last part of a download

  Transfer(const Stream& handle, const char* name, const Access& access, const void* ordinary,
           std::size_t bytes)
      : stream(StreamState::of(handle)), name(name), access(access) {
    const Claim& claim = pinned.add(access, name);
    location = claim.location;
    if (bytes != claim.size()) {
      base::fail(ErrorCode::invalid_argument,
                 "{}: the host range has {} bytes and the view {}; slice them to one size", name,
                 bytes, claim.size());
    }
    if (overlap({location, bytes}, {Location::ordinary(ordinary), bytes})) {
      base::fail(ErrorCode::invalid_argument, "{}: the host range of {} bytes overlaps {} itself",
                 name, bytes, claim.describe());
    }
  }

  // Whether the vendor can copy it in the queue, given pinned memory.
  [[nodiscard]] bool in_queue() const {
    return !location.on_host() && &location.owner() == &stream.session() &&
           stream.queue() != nullptr && stream.session().device.has(Feature::async_copy);
  }

  [[nodiscard]] OperationPtr copy(std::size_t offset, Location host, std::size_t bytes) {
    const Span here{host, bytes};
    const Span there{location + offset, bytes};
    if (access.write) return std::make_unique<CopyOperation>(name, there, here);
    outcome = std::make_shared<Failure>();
    return std::make_unique<DownloadOperation>(stream, here, there, outcome);
  }

  // All of it, on the caller.
  [[nodiscard]] bool copy_if_idle(Location host, std::size_t bytes) {
    OperationPtr whole = copy(0, host, bytes);
    whole->needs_host = true;
    return stream.run_if_idle(whole, pinned);
  }

  // Each part declares the whole view, so that it is refused before any has been enqueued.
  void enqueue(OperationPtr operation) const {
    Claims claims;
    claims.add(access, name);
    stream.enqueue(std::move(operation), &claims);
  }
};

Location start_of(const Buffer& chunk) { return Internal::record(chunk)->location; }

// Counts a staged upload, and waits for the oldest ones while there are too many.
void bound_staging(StreamState& stream, std::size_t bytes) {
  StreamResources& resources = stream.resources;
  std::unique_lock lock(resources.staging_mutex);
  resources.unlisted_bytes += std::max<std::size_t>(bytes, base::kib);
  if (resources.unlisted_bytes < chunk_bytes) return;
  const std::size_t listed = std::exchange(resources.unlisted_bytes, 0);
  lock.unlock();
  const order::Tick tick = stream.latest_marker()->tick;
  lock.lock();
  resources.staged.push({tick, listed});
  resources.staged_bytes += listed;
  while (!resources.staged.empty()) {
    const order::Tick oldest = resources.staged.front().tick;
    const bool too_many = resources.staged_bytes > most_staged_bytes && !inside_task();
    lock.unlock();
    const StreamState::Goal goal{.tick = oldest, .ends_on_loss = true, .interruptible = true};
    if (!(too_many ? stream.wait(goal) : stream.poll(oldest))) return;
    lock.lock();
    if (!resources.staged.empty() && resources.staged.front().tick == oldest) {
      resources.staged_bytes -= resources.staged.pop().bytes;
    }
  }
}

void await_download(StreamState& stream, const Marker& marker, const Failure* outcome) {
  // Even on a lost device, the caller's memory is in use until the operation has left the FIFO.
  if (!stream.synchronize({marker.tick}, marker.clock)) {
    base::fail(ErrorCode::device_lost, "download: the process is exiting, and {} has stopped",
               stream.describe());
  }
  RaceChecker::host_waited(marker.moment);
  if (marker.failure) marker.failure->raise();
  if (outcome != nullptr && *outcome) (*outcome)->raise();
}

// No copy may outlive the caller's memory, so none is left in the FIFO by a wait that can end
// early: one that may be interrupted, meet stranded work or, in a task, prove a deadlock.
bool download_directly(Transfer& transfer, void* destination, std::size_t bytes) {
  if (inside_task()) return false;
  StreamState& stream = transfer.stream;
  if (!base::interruptible() && !stranded::at_risk()) {
    transfer.enqueue(transfer.copy(0, Location::ordinary(destination), bytes));
    return true;
  }
  stream.check_not_capturing();
  stream.wait({.tick = stream.enqueued(), .ends_on_loss = true, .interruptible = true});
  return transfer.copy_if_idle(Location::ordinary(destination), bytes);
}

void download_in_chunks(Transfer& transfer, std::byte* destination, std::size_t bytes) {
  struct InFlight {
    Buffer chunk;
    StreamState::MarkerPtr arrived;
    std::shared_ptr<Failure> outcome;
  };
  std::array<InFlight, chunks_in_flight> ring;
  StreamState& stream = transfer.stream;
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
          transfer.copy(asked * chunk_bytes, start_of(slot.chunk), size_of_chunk(asked)));
      slot.arrived = stream.record();
      slot.outcome = transfer.outcome;
    }
    const InFlight& slot = ring[taken % depth];
    // With only this copy and its marker ahead, the wait is brief, and quickest in the vendor's
    // call.
    std::optional<InterruptGuard> uninterrupted;
    if (slot.arrived->tick == before + 2) uninterrupted.emplace(nullptr);
    await_download(stream, *slot.arrived, slot.outcome.get());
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
  Transfer transfer(*this, "upload", {destination, true, where}, source, bytes);
  StreamState& stream = transfer.stream;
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
    bound_staging(stream, part);
  }
}

void Stream::download_bytes(void* destination, std::size_t bytes, View source,
                            SourceLine where) const {
  using namespace detail;
  Transfer transfer(*this, "download", {source, false, where}, destination, bytes);
  StreamState& stream = transfer.stream;
  if (inside_task()) {  // refused now, before anything is enqueued
    const DeadlockCheck check(stream, order::never, stream.clock(), /*with_callbacks=*/false);
  }
  if (bytes != 0 && (transfer.in_queue() || !download_directly(transfer, destination, bytes))) {
    return download_in_chunks(transfer, static_cast<std::byte*>(destination), bytes);
  }
  await_download(stream, *stream.record(), transfer.outcome.get());
}

}  // namespace oarlock
