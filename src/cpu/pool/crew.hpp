#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "cpu/pool/lane.hpp"
#include "cpu/pool/layout.hpp"
#include "cpu/pool/lookout.hpp"

namespace oarlock::cpu {

/// A pool's workers, one for each seat, and the loops that they share.
///
/// The caller of a loop works on it too, and takes over whatever others have not claimed. So a loop
/// ends even if every worker is busy, descheduled or could not be started.
///
/// One loop at a time is spread out, a share to each seat's own lane. Loops that overlap it, nested
/// or from other callers, each take one common lane, which any idle worker helps with.
class Crew : public std::enable_shared_from_this<Crew> {
 public:
  Crew(int seats, std::chrono::nanoseconds spin);

  /// Runs `units` units of `job`, with the calling thread in the seat of `caller`.
  void run(Job job, std::uint32_t units, const Frame& caller);

  /// Tells the workers to end. Does not wait for them.
  void dismiss() noexcept;

 private:
  class Worker;
  enum class State : std::uint8_t { unstarted, asleep, awake };

  void run_spread(const Job& job, std::uint32_t units, const Frame& caller);
  void run_in_common_lane(const Job& job, std::uint32_t units, const Frame& caller);
  /// Rouses the workers of the first `seats` seats, but for `skipped` and at most `most`.
  void rouse(int seats, int skipped, int most) noexcept;
  bool start_worker(int seat) noexcept;
  void wait_for(Lane& lane) const;

  const std::chrono::nanoseconds spin_;
  const std::uint32_t generation_;
  JobWatch& job_watch_ = JobWatch::get();
  std::vector<Lane> own_lanes_;
  std::vector<std::atomic<State>> states_;
  std::atomic<int> seats_in_use_{0};  // the most that a loop has had
  std::atomic<bool> dismissed_{false};

  alignas(128) std::atomic<std::uint32_t> common_lanes_taken_{0};  // a bit each
  std::array<Lane, 32> common_lanes_;

  // Idle workers do not poll this line.
  alignas(128) std::atomic<bool> own_lanes_taken_{false};
  /// Changed both between offering work and looking for sleepers, and between declaring sleep and
  /// looking for work. So one of the two sees the other.
  FutexWord bell_{0};
};

}  // namespace oarlock::cpu
