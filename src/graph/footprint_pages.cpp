// Whether the pages that a replay needs are committed.
#include "base/format.hpp"
#include "base/text.hpp"
#include "graph/footprint.hpp"
#include "memory/pool/reservation.hpp"

namespace oarlock::detail {
namespace {

// A kernel may declare more than is committed, but one that had memory cannot run on none.
void require_pages(const Claim& claim, bool may_touch_less, bool needs_some) {
  Reservation& reservation = *claim.record().reservation;
  const bool needs_all = !may_touch_less || claim.is_part();
  if (!needs_all && (!needs_some || reservation.has_any(claim.access.view))) return;
  const auto gap = reservation.missing(claim);
  if (!gap) return;
  const Origin* origin = claim.origin;
  refuse_uncommitted(
      claim, gap->begin, gap->end,
      origin == nullptr
          ? "replay: an entry of `only`"
          : base::format("replay: {} ({})", base::quoted(origin->operation), origin->describe()));
}

}  // namespace

void Footprint::find_reservations() {
  std::map<const Used*, Reserved*> known;
  for (const Declared& declared : declared_) {
    const View view = declared.claim->access.view;
    BufferRecord& record = *Internal::record(view);
    if (!record.try_pin(Internal::generation(view))) continue;  // no replay will get this far
    const bool is_reserved = record.reservation != nullptr;
    const bool had_some = is_reserved && record.reservation->has_any(view);
    record.unpin();
    if (!is_reserved) continue;
    Reserved*& reserved = known[find(view)];
    if (reserved == nullptr) {
      reserved = &reserved_.emplace_back();
      reserved->buffer = find(view) - buffers_.data();
    }
    reserved->needs.push_back({declared, had_some});
  }
}

void Footprint::require_committed(std::span<const Access> only, Claims& pins) const {
  pins.hold_pages();
  Claims entries;
  claim_only(only, entries);
  for (const Claim& entry : entries.items()) {
    if (entry.record().reservation != nullptr) require_pages(entry, true, true);
  }
  const Narrowing narrowing(entries.items());
  for (const Reserved& reserved : reserved_) {
    const std::uint64_t hold = pins.items()[reserved.buffer].hold;
    if (reserved.all_there_at == hold) continue;
    bool all_there = true;
    for (const auto& [declared, had_some] : reserved.needs) {
      bool replaced = false;
      if (declared.replaceable) {
        narrowing.for_each_over(*declared.claim, [&](std::size_t /*entry*/) { replaced = true; });
      }
      if (!replaced) require_pages(*declared.claim, declared.replaceable, had_some);
      all_there &= !replaced;
    }
    if (all_there) reserved.all_there_at = hold;
  }
}

}  // namespace oarlock::detail
