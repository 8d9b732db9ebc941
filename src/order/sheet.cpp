#include "order/sheet.hpp"

namespace oarlock::order {
namespace {

// Reads a sheet's runs from left to right, but not those that the host has waited for.
class SheetReader {
 public:
  static constexpr std::uint64_t past_all = UINT64_MAX;

  explicit SheetReader(const Sheet& sheet) : sheet_(sheet), new_index_(sheet.uses().size(), unset) {
    for (std::size_t use = 0; use < new_index_.size(); ++use) {
      if (sheet.uses()[use]->awaited()) new_index_[use] = dropped;
    }
    next_run();
  }

  void skip_to(std::uint64_t offset) noexcept {
    while (run.end <= offset && run.begin != past_all) next_run();
    run.begin = std::max(run.begin, offset);
  }
  /// The index of the run's use in `uses`, to which it is added the first time.
  std::size_t use_in(std::vector<std::shared_ptr<const Use>>& uses) {
    if (new_index_[run.use] == unset) {
      new_index_[run.use] = uses.size();
      uses.push_back(sheet_.uses()[run.use]);
    }
    return new_index_[run.use];
  }

  Sheet::Run run{};  ///< What is left of the current one.

 private:
  static constexpr std::size_t unset = SIZE_MAX, dropped = SIZE_MAX - 1;

  void next_run() noexcept {
    const std::vector<Sheet::Run>& runs = sheet_.runs();
    while (next_ < runs.size() && new_index_[runs[next_].use] == dropped) ++next_;
    run = next_ < runs.size() ? runs[next_++] : Sheet::Run{past_all, past_all, 0};
  }

  const Sheet& sheet_;
  std::vector<std::size_t> new_index_;
  std::size_t next_ = 0;
};

}  // namespace

Sheet::Sheet(const Scattered& bytes, std::shared_ptr<const Use> use)
    : runs_(bytes.size()), uses_{use}, latest_(std::move(use)) {
  for (std::size_t index = 0; index < runs_.size(); ++index) {
    runs_[index] = {bytes[index].begin, bytes[index].end, 0};
  }
}

Sheet::Sheet(const Sheet& older, const Sheet& newer)
    : latest_(older.latest().place.number > newer.latest().place.number ? older.latest_
                                                                        : newer.latest_) {
  runs_.reserve(older.size() + newer.size());
  SheetReader below(older), above(newer);
  while (std::min(below.run.begin, above.run.begin) != SheetReader::past_all) {
    Run& run = runs_.emplace_back();
    if (below.run.begin < above.run.begin) {
      run = {below.run.begin, std::min(below.run.end, above.run.begin), below.use_in(uses_)};
    } else {
      run = {above.run.begin, above.run.end, above.use_in(uses_)};
      above.skip_to(run.end);
    }
    below.skip_to(run.end);
  }
}

template <class RunFrom>
std::optional<Conflict> Sheet::find(const Moment& moment, const Moment* running,
                                    RunFrom run_from) const noexcept {
  if (moment.follows(latest_->place)) return std::nullopt;
  for (std::size_t index = 0; index < runs_.size();) {
    const Run& mine = runs_[index];
    const auto theirs = run_from(mine.begin);
    if (theirs.begin >= theirs.end) break;
    if (theirs.begin >= mine.end) {
      index = first_ending_after(runs_, index + 1, theirs.begin);
      continue;
    }
    const Use& use = *uses_[mine.use];
    if (use.races_with(moment, running)) {
      return Conflict{&use, theirs.begin, std::min(mine.end, theirs.end)};
    }
    ++index;
  }
  return std::nullopt;
}

std::optional<Conflict> Sheet::conflict(const Moment& moment, const Bytes& bytes,
                                        const Moment* running) const noexcept {
  return find(moment, running, [&](std::uint64_t offset) { return bytes.run_from(offset); });
}

std::optional<Conflict> Sheet::conflict(const Moment& moment,
                                        const Scattered& bytes) const noexcept {
  std::size_t cursor = 0;
  return find(moment, nullptr,
              [&](std::uint64_t offset) { return bytes.run_from(offset, cursor); });
}

void Sheet::forget(Range range) noexcept {
  auto first = runs_.begin() + first_ending_after(runs_, 0, range.begin);
  auto last = runs_.begin() + first_ending_after(runs_, 0, range.end);
  if (first == runs_.end()) return;
  if (first == last && first->begin < range.begin) {  // it lies inside one run
    const Run rest{range.end, first->end, first->use};
    first->end = range.begin;
    try {
      runs_.insert(first + 1, rest);
    } catch (const std::bad_alloc&) {
      // It had better forget too much than report a race that is none.
    }
    return;
  }
  if (first->begin < range.begin) (first++)->end = range.begin;
  if (last != runs_.end()) last->begin = std::max(last->begin, range.end);
  runs_.erase(first, last);
}

}  // namespace oarlock::order
