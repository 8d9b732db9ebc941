#include "memory/claims.hpp"

#include "base/format.hpp"
#include "base/text.hpp"

namespace oarlock::detail {
namespace {

Span rows_of(const Claim& claim, std::string_view use, std::uint64_t count, std::uint64_t bytes,
             std::uint64_t pitch) {
  if (pitch == 0) pitch = bytes;
  if (pitch < bytes) {
    base::fail(ErrorCode::invalid_argument,
               "{}: rows of {} bytes cannot be {} bytes apart; use 0 for dense rows", use, bytes,
               pitch);
  }
  const auto extent = checked_extent(count, bytes, pitch);
  if (!extent || *extent > claim.size()) {
    base::fail(ErrorCode::invalid_argument,
               "{}: {} rows of {} bytes, {} apart, need {} bytes, but the view of {} has {}", use,
               count, bytes, pitch, extent ? std::to_string(*extent) : "over 2^64",
               claim.describe(), claim.size());
  }
  return {claim.location, bytes, count, pitch};
}

void check_blocks(const Claim& claim, std::string_view use, const Scatter& blocks) {
  const std::uint64_t bytes = blocks.block_bytes(), pitch = blocks.pitch();
  if (pitch < bytes) {
    base::fail(ErrorCode::invalid_argument,
               "{}: blocks of {} bytes cannot be {} bytes apart; use 0 for dense blocks", use,
               bytes, pitch);
  }
  const auto outside = blocks.index_outside(claim.size());
  if (!outside) return;
  const std::uint64_t room = blocks.blocks_in(claim.size());
  base::fail(
      ErrorCode::invalid_argument,
      "{}: block {} is outside the view of {}, whose {} bytes hold {} blocks of {} bytes, {} "
      "apart; an index is from 0 up, and below that count",
      use, *outside, claim.describe(), claim.size(), room, bytes, pitch);
}

[[gnu::noinline]] void check_part(const Claim& claim, std::string_view use) {
  if (const auto* rows = std::get_if<Strided>(&claim.access.part)) {
    rows_of(claim, use, rows->count, rows->bytes, rows->pitch);
  } else {
    check_blocks(claim, use, *claim.scatter());
  }
}

}  // namespace

order::Bytes Claim::bytes() const noexcept {
  if (const Scatter* many = scatter()) return {many->hull().begin, many->hull().end};
  const auto* rows = std::get_if<Strided>(&access.part);
  if (rows == nullptr) return {0, size()};
  const Span span{location, rows->bytes, rows->count, rows->pitch != 0 ? rows->pitch : rows->bytes};
  if (span.dense()) return {0, span.extent()};
  return {0, span.extent(), span.bytes, span.pitch};
}

std::uint64_t Claim::touched_bytes() const noexcept {
  if (const Scatter* many = scatter()) return many->total_bytes();
  const auto* rows = std::get_if<Strided>(&access.part);
  return rows != nullptr ? rows->count * rows->bytes : size();
}

std::string Claim::describe() const {
  const BufferRecord& buffer = record();
  return base::format("{} ({} {} {})",
                      buffer.label.empty() ? "a buffer" : "buffer " + base::quoted(buffer.label),
                      format_bytes(buffer.size),
                      location.region->kind == MemoryKind::host ? "of host memory for" : "on",
                      location.owner().device.id);
}

std::string Origin::describe() const {
  return base::format(
      "{}graph {}{}", number != 0 ? base::format("operation {} of ", number) : "",
      base::quoted(*graph),
      where.file != nullptr ? base::format(", recorded at {}:{}", where.file, where.line) : "");
}

Claim& Claims::add(const Access& access, std::string_view use) {
  BufferRecord* record = Internal::record(access.view);
  if (record == nullptr) {
    base::fail(ErrorCode::invalid_argument,
               "{}: the view has no buffer; it is a default one, or its Buffer was moved from",
               use);
  }
  items_.reserve(items_.size() + 1);
  if (!record->try_pin(Internal::generation(access.view))) {
    base::fail(
        ErrorCode::invalid_argument,
        "{}: the view ({} bytes at offset {}) is stale, because its Buffer is gone; keep the "
        "Buffer until the work is enqueued",
        use, access.view.size(), Internal::offset(access.view));
  }
  Claim& claim = items_.emplace_back(access, record->location + Internal::offset(access.view));
  claim.location.owner().check_process();
  if (claim.location.temporary() && claim.location.region->stand_in != stand_in_ &&
      !any_temporary_) {
    base::fail(ErrorCode::invalid_argument,
               "{}: {} is a temporary of {}, so it has memory only inside that graph's copies, "
               "fills, products, launches, tasks and collectives; allocate it on a live stream "
               "before recording, or copy it to a buffer that was",
               use, claim.describe(), record->stream->describe());
  }
  if (record->pins() > BufferRecord::most_pins) {
    base::fail(ErrorCode::invalid_argument,
               "{}: {} is declared {} times or more at once; declare fewer, larger views of it",
               use, claim.describe(), BufferRecord::most_pins);
  }
  if (access.write && record->read_only) {
    base::fail(ErrorCode::invalid_argument,
               "{}: {} was adopted through a const pointer, so it can only be read", use,
               claim.describe());
  }
  names_reservation_ |= record->reservation != nullptr;
  if (claim.is_part()) check_part(claim, use);
  return claim;
}

Span Claims::add_rows(const Access& access, std::string_view use, std::uint64_t count,
                      std::uint64_t bytes, std::uint64_t pitch) {
  Claim& claim = add(access, use);
  const Span span = rows_of(claim, use, count, bytes, pitch);
  claim.access.view = claim.access.view.slice(0, span.extent());
  if (!span.dense()) claim.access.part = Strided{count, bytes, span.pitch};
  return span;
}

void Claims::narrow(std::size_t index, std::vector<order::Range> ranges) {
  items_[index].access.part =
      Internal::wrap<Blocks>(std::make_shared<const Scatter>(std::move(ranges)));
}

void Claims::follow_previous_owners(Progress& stream) const {
  for (const Claim& claim : items_) {
    BufferRecord& record = claim.record();
    if (record.stream == &stream) continue;
    record.make_room_for_use(claim.access.write);
    if (record.fence > record.stream->completed()) {
      stream.wait_for_reuse(*record.stream, record.fence);
    }
  }
}

void Claims::note_uses(Progress& stream, order::Tick tick) const noexcept {
  for (const Claim& claim : items_) claim.record().note_access(stream, tick, claim.access.write);
}

void check_reachable(Progress& stream, const Claim& claim, Reach reach) {
  Session& session = stream.session();
  const Region& region = *claim.location.region;
  const bool one_vendor = &region.session->device.backend == &session.device.backend;
  bool reachable = false;
  if (region.on_host && session.device.host_memory) {
    reachable = true;
  } else if (region.kind == MemoryKind::host) {
    reachable = reach == Reach::task && (one_vendor || session.device.host_tasks);
  } else {
    reachable = one_vendor && session.reach(*region.session);
  }
  if (reachable) return;
  base::fail(ErrorCode::invalid_argument,
             "work on {} cannot reach {}; copy it to a buffer of {} first", stream.describe(),
             claim.describe(), session.device.id);
}

}  // namespace oarlock::detail
