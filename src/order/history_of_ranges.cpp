// A History's accesses to many ranges at once.
#include "order/history.hpp"

namespace oarlock::order {

std::optional<Conflict> History::conflict(const Moment& moment, const Scattered& bytes,
                                          bool write) const {
  // Most often the moment follows all that the trees have anywhere near.
  if (conflict_in_trees(moment, {bytes.hull().begin, bytes.hull().end}, write, nullptr)) {
    for (std::size_t index = 0; index < bytes.size(); ++index) {
      const Bytes run{bytes[index].begin, bytes[index].end};
      if (const auto found = conflict_in_trees(moment, run, write, nullptr)) return found;
    }
  }
  for (const Sheet& sheet : sheets_) {
    if (!write && !sheet.latest().write) continue;
    if (const auto found = sheet.conflict(moment, bytes)) return found;
  }
  return std::nullopt;
}

void History::add(const Scattered& bytes, const std::shared_ptr<const Use>& use) {
  if (bytes.size() >= least_for_sheet) {
    sheets_.emplace_back(bytes, use);
    return;
  }
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    add(Bytes{bytes[index].begin, bytes[index].end}, use);
  }
}

void History::supersede(const Moment& moment, const Scattered& bytes, bool write) noexcept {
  if (bytes.size() < least_for_sheet) {
    for (std::size_t index = 0; index < bytes.size(); ++index) {
      supersede(moment, Bytes{bytes[index].begin, bytes[index].end}, write);
    }
    return;
  }
  sheets_.remove_if([](const Sheet& sheet) { return sheet.latest().awaited(); });
  try {
    merge_sheets(*moment.actor, write);
    while (sheets_.size() > most_sheets) dissolve_oldest_sheet();
  } catch (const std::bad_alloc&) {
    // A use that stays longer changes no verdict.
  }
}

// Leaves each of the stream's sheets over twice the size of its next. So it has log n of them, and
// a range is copied log n times at most.
void History::merge_sheets(const Actor& actor, bool write) {
  auto newer = sheets_.end();
  for (auto older = sheets_.end(); older != sheets_.begin();) {
    const Use& latest = (--older)->latest();
    if (latest.place.actor.get() != &actor || latest.write != write) continue;
    if (newer != sheets_.end() && older->size() <= 2 * newer->size()) {
      *newer = Sheet(*older, *newer);
      older = sheets_.erase(older);
    } else {
      newer = older;
    }
  }
  sheets_.remove_if([](const Sheet& sheet) { return sheet.size() == 0; });
}

void History::dissolve_oldest_sheet() {
  const Sheet& sheet = sheets_.front();
  for (const Sheet::Run& run : sheet.runs()) {
    const std::shared_ptr<const Use>& use = sheet.uses()[run.use];
    if (use->awaited()) continue;
    const Bytes bytes{run.begin, run.end};
    add(bytes, use);
    thin_out_trees({use->place.actor, use->place.number, use->knowledge}, bytes, use->write);
  }
  sheets_.pop_front();
}

}  // namespace oarlock::order
