#pragma once

#include <optional>

#include "order/bytes.hpp"
#include "order/ranges.hpp"
#include "order/use.hpp"

namespace oarlock::order {

/// One stream's reads, or its writes, of many scattered ranges: a sorted array that gives each byte
/// its latest use. A step of a server names thousands of pages, and copying and merging arrays of
/// them costs a small part of what a tree's nodes would.
class Sheet {
 public:
  struct Run {
    std::uint64_t begin, end;
    std::size_t use;  ///< Among uses().
  };

  /// There is at least one range.
  Sheet(const Scattered& bytes, std::shared_ptr<const Use> use);
  /// Of two of the same stream and kind, without the uses that the host has waited for. Where they
  /// overlap, `newer` has the later use.
  Sheet(const Sheet& older, const Sheet& newer);

  [[nodiscard]] std::size_t size() const noexcept { return runs_.size(); }
  [[nodiscard]] const std::vector<Run>& runs() const noexcept { return runs_; }
  [[nodiscard]] const std::vector<std::shared_ptr<const Use>>& uses() const noexcept {
    return uses_;
  }
  /// What follows this one follows them all.
  [[nodiscard]] const Use& latest() const noexcept { return *latest_; }
  [[nodiscard]] Bytes hull() const noexcept { return {runs_.front().begin, runs_.back().end}; }

  /// As History's, for an access of a kind that conflicts with these.
  [[nodiscard]] std::optional<Conflict> conflict(const Moment& moment, const Bytes& bytes,
                                                 const Moment* running) const noexcept;
  [[nodiscard]] std::optional<Conflict> conflict(const Moment& moment,
                                                 const Scattered& bytes) const noexcept;
  /// An empty sheet is only good for dropping.
  void forget(Range range) noexcept;

 private:
  template <class RunFrom>
  std::optional<Conflict> find(const Moment& moment, const Moment* running,
                               RunFrom run_from) const noexcept;

  std::vector<Run> runs_;  // they rise, and do not overlap
  std::vector<std::shared_ptr<const Use>> uses_;
  std::shared_ptr<const Use> latest_;
};

}  // namespace oarlock::order
