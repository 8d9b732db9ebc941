#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "arena/plan.hpp"
#include "arena/source.hpp"

namespace oarlock::arena {

/// One carrying out of a Plan, in three steps, of which only the first can throw. It takes all the
/// host memory that the others need, so whatever the source does can always be recorded.
class Errand {
 public:
  /// Under the heap's locks: takes the plan's ranges out of the arenas and the gaps. What it gains
  /// is for `destination`.
  Errand(const Plan& plan, const Survey& found, Regions& regions, Arena& destination);
  /// With no lock held.
  void call(Source& source) noexcept;
  /// Under the locks again. The caller must then put `parts` in the destination, which cannot fail.
  void record(Policy& policy) noexcept;

  std::vector<Part> parts;  // of the window or segment
  Range gained{};           // what they cover; empty after a refusal
  std::exception_ptr failure{};

 private:
  /// A range that is to be given back or moved away.
  struct Departure {
    Range range;
    enum class State { present, gone, stuck } state = State::present;
  };

  void give_back(Source& source, Departure& departure) noexcept;
  bool move(Source& source, Departure& donor, std::uint64_t address);
  void fill_window(Source& source);

  const Plan& plan_;
  Regions& regions_;
  std::vector<Departure> departures_;  // first those to give back, then one for each move
  std::size_t first_move_ = 0, filled_ = 0;
  Regions::Stock stock_;
  std::optional<Arena::Spares> spares_;
  std::optional<std::size_t> slot_;
  std::optional<Origin> segment_;
};

}  // namespace oarlock::arena
