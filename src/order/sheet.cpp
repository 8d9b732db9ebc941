#include "order/sheet.hpp"

namespace oarlock::order {
namespace {

// Reads a sheet's runs from left to right, but not those that the host has waited for.
class SheetReader {
 public:
  static constexpr std::uint64_t past_all = UINT64_MAX;

  explicit SheetReader(const Sheet& sheet) : sheet_(sheet), new_index_(sheet.uses().size(), unset) {
    numbers_.reserve(sheet.uses().size());
    for (const auto& use : sheet.uses()) numbers_.push_back(use->awaited() ? 0 : use->place.number);
    next_run();
  }

  [[nodiscard]] std::uint64_t number() const noexcept { return numbers_[run.use]; }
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
  static constexpr std::size_t unset = SIZE_MAX;

  void next_run() noexcept {
    const std::vector<Sheet::Run>& runs = sheet_.runs();
    while (next_ < runs.size() && numbers_[runs[next_].use] == 0) ++next_;
    run = next_ < runs.size() ? runs[next_++] : Sheet::Run{past_all, past_all, 0};
  }

  const Sheet& sheet_;
  std::vector<std::size_t> new_index_;
  std::vector<std::uint64_t> numbers_;
  std::size_t next_ = 0;
};

}  // namespace

Sheet::Sheet(const Scattered& bytes, std::shared_ptr<const Use> use)
    : runs_(bytes.size()), uses_{use}, latest_(std::move(use)) {
  for (std::size_t index = 0; index < runs_.size(); ++index) {
    runs_[index] = {bytes[index].begin, bytes[index].end, 0};
  }
}

Sheet::Sheet(const Sheet& one, const Sheet& other)
    : latest_(one.latest().place.number > other.latest().place.number ? one.latest_
                                                                      : other.latest_) {
  runs_.reserve(one.size() + other.size());
  SheetReader left(one), right(other);
  while (std::min(left.run.begin, right.run.begin) != SheetReader::past_all) {
    const bool from_left = left.run.begin != right.run.begin ? left.run.begin < right.run.begin
                                                             : left.number() > right.number();
    SheetReader& first = from_left ? left : right;
    SheetReader& second = from_left ? right : left;
    Run run{first.run.begin, first.run.end, first.use_in(uses_)};
    if (second.run.begin < run.end && second.number() > first.number()) run.end = second.run.begin;
    runs_.push_back(run);
    first.skip_to(run.end);
    second.skip_to(run.end);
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
