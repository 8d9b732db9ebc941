#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>

#include <oarlock/function.hpp>

#include "base/reserve.hpp"

// Decides when queued work runs. One lock guards the members of all these structs, on every device;
// work itself runs outside it.
namespace oarlock::backend::sim {

struct Capture;
struct Queue;
using Clock = std::chrono::steady_clock;

/// A point on a queue.
struct Mark {
  std::shared_ptr<Queue> queue;
  std::uint64_t steps = 0;  ///< Reached once the queue has run this many.
};

struct Step {
  Function<void()> work{};  ///< Never throws or blocks.
  Mark after{};             ///< Without a queue, nothing to wait for.
};

/// What the queues of one device share.
struct Engine {
  /// The state of a seeded device's generator. Without one, work runs by itself.
  std::optional<std::uint64_t> random{};
  base::Vector<std::shared_ptr<Queue>> busy{};  ///< Those with steps, by when they got their first.
};

struct Queue {
  Engine* engine;
  void* native;
  int priority = 0;
  std::list<Step> steps{};
  std::uint64_t added = 0, finished = 0;
  bool running = false;
  Capture* capture = nullptr;  ///< That takes its work. Only the capturing thread has the queue.
};

namespace scheduler {

void restart(Engine& engine, std::optional<std::uint64_t> seed);
/// The mark is just after the step.
Mark add(const std::shared_ptr<Queue>& queue, Step step);
Mark end_of(const std::shared_ptr<Queue>& queue);
/// Runs no work.
bool reached(const Mark& mark);
/// As `reached`, but repeating it lets the work finish.
bool poll(const Mark& mark);
void wait(const Mark& mark);
/// Waits for all that the device's queues hold now.
void drain(Engine& engine);

}  // namespace scheduler
}  // namespace oarlock::backend::sim
