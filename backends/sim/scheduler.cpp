#include "scheduler.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "base/process.hpp"
#include "base/thread.hpp"

namespace oarlock::backend::sim::scheduler {
namespace {

using Lock = std::unique_lock<std::mutex>;
using QueuePointer = std::shared_ptr<Queue>;

constexpr int most_workers = 4;  // steps never block, so a few cannot starve a queue
constexpr std::chrono::milliseconds worker_linger{20};

struct Shared {
  std::mutex mutex;
  std::condition_variable progress, work_added;
  base::Vector<QueuePointer> unseeded;  // those with steps, the longest unserved first
  int workers = 0, idle_workers = 0;
};

Shared& shared() {
  static Shared& state = *[] {
    base::arm_exit_hook();
    return new Shared;
  }();
  return state;
}

/// SplitMix64, because the standard distributions differ between libraries.
std::uint64_t draw(Engine& engine, std::uint64_t below) {
  std::uint64_t bits = engine.random.value() += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return (bits ^ (bits >> 31)) % below;
}

bool passed(const Mark& mark) { return !mark.queue || mark.queue->finished >= mark.steps; }

bool runnable(const Queue& queue) {
  return !queue.running && !queue.steps.empty() && passed(queue.steps.front().after);
}

/// The queue that has to move before an unreached mark can, or null if it is moving already.
QueuePointer holding_up(const Mark& mark) {
  QueuePointer queue = mark.queue;
  while (!queue->running && !runnable(*queue)) queue = queue->steps.front().after.queue;
  return queue->running ? nullptr : queue;
}

void run_step(Lock& lock, const QueuePointer& queue) {
  queue->running = true;
  {
    Function<void()> work = std::move(queue->steps.front().work);
    lock.unlock();
    if (work) work();
  }  // drops its claims before anybody can see that it has finished
  lock.lock();
  queue->steps.pop_front();
  queue->running = false;
  ++queue->finished;
  if (queue->steps.empty()) std::erase(queue->engine->busy, queue);
  if (auto& line = shared().unseeded; !queue->engine->random) {
    std::erase(line, queue);
    if (!queue->steps.empty()) line.push_back(queue);
  }
  shared().progress.notify_all();
}

// ---- Unseeded: shared workers, which exist only while there is work.

QueuePointer most_urgent() {
  QueuePointer best;
  for (const QueuePointer& queue : shared().unseeded) {
    if (runnable(*queue) && (!best || queue->priority > best->priority)) best = queue;
  }
  return best;
}

void work_until_idle() {
  Shared& state = shared();
  for (;;) {
    {
      const base::BusyScope busy;
      Lock lock(state.mutex);
      while (!base::exiting()) {
        const QueuePointer queue = most_urgent();
        if (!queue) break;
        run_step(lock, queue);
      }
    }
    Lock lock(state.mutex);
    ++state.idle_workers;
    const bool found =
        state.work_added.wait_for(lock, worker_linger, [] { return most_urgent() != nullptr; });
    --state.idle_workers;
    if (!found) {
      --state.workers;
      return;
    }
  }
}

/// Without a thread to be had, work still runs inside `wait` and `poll`.
void call_worker() {
  Shared& state = shared();
  if (state.idle_workers > 0) {
    state.work_added.notify_one();
  } else if (state.workers < most_workers && base::start_thread("oarlock-sim", work_until_idle)) {
    ++state.workers;
  }
}

// ---- Seeded: each call draws a temper, so that the extreme orders come up often.

enum class Temper { only_what_is_needed, everything_else_first, newest_first, shuffled, count };

Temper draw_temper(Engine& engine) {
  if (!engine.random) return Temper::only_what_is_needed;
  return static_cast<Temper>(draw(engine, static_cast<std::uint64_t>(Temper::count)));
}

QueuePointer choose(const Mark& goal, Temper temper) {
  QueuePointer needed = holding_up(goal);
  if (temper == Temper::only_what_is_needed) return needed;
  Engine& engine = *goal.queue->engine;
  const base::MustNotFail a_wait_has_begun;
  base::Vector<QueuePointer> choices;
  for (const QueuePointer& queue : engine.busy) {
    const bool held_back = temper == Temper::everything_else_first && queue == needed;
    if (runnable(*queue) && !held_back) choices.push_back(queue);
  }
  if (choices.empty()) return needed;
  return temper == Temper::newest_first ? choices.back() : choices[draw(engine, choices.size())];
}

std::uint64_t backlog(const Engine& engine) {
  std::uint64_t steps = 0;
  for (const QueuePointer& queue : engine.busy) steps += queue->added - queue->finished;
  return steps;
}

/// Runs at most `most` steps, and stops sooner at the goal or where only other threads can go on.
void advance(Lock& lock, const Mark& goal, Temper temper, std::uint64_t most) {
  for (; most > 0 && !passed(goal); --most) {
    const QueuePointer queue = choose(goal, temper);
    if (!queue) return;
    run_step(lock, queue);
  }
}

void after_helping(const Engine& engine) {
  if (!engine.random && most_urgent()) call_worker();
}

}  // namespace

void restart(Engine& engine, std::optional<std::uint64_t> seed) {
  const Lock lock(shared().mutex);
  engine.random = seed;
}

Mark add(const QueuePointer& queue, Step step) {
  std::list<Step> node;
  node.push_back(std::move(step));
  const Lock lock(shared().mutex);
  const base::MustNotFail the_step_is_taken;
  const bool was_idle = queue->steps.empty();
  if (was_idle) queue->engine->busy.push_back(queue);
  queue->steps.splice(queue->steps.end(), node);
  if (was_idle && !queue->engine->random) {
    shared().unseeded.push_back(queue);
    call_worker();
  }
  return {queue, ++queue->added};
}

Mark end_of(const QueuePointer& queue) {
  const Lock lock(shared().mutex);
  return {queue, queue->added};
}

bool reached(const Mark& mark) {
  const Lock lock(shared().mutex);
  return passed(mark);
}

bool poll(const Mark& mark) {
  Lock lock(shared().mutex);
  if (passed(mark)) return true;
  Engine& engine = *mark.queue->engine;
  if (engine.random) {
    const Temper temper = draw_temper(engine);
    advance(lock, mark, temper, 1 + draw(engine, 1 + backlog(engine) / 2));
  } else if (shared().workers == 0) {
    advance(lock, mark, Temper::only_what_is_needed, 1);
    after_helping(engine);
  }
  return false;  // even if it has just been reached: news is late too
}

void wait(const Mark& mark) {
  Lock lock(shared().mutex);
  if (passed(mark)) return;
  Engine& engine = *mark.queue->engine;
  // Bounded, so that other threads' new work cannot keep this one here for ever.
  advance(lock, mark, draw_temper(engine), backlog(engine));
  for (;;) {
    advance(lock, mark, Temper::only_what_is_needed, UINT64_MAX);
    after_helping(engine);
    if (passed(mark)) return;
    shared().progress.wait(lock);
  }
}

void drain(Engine& engine) {
  const base::MustNotFail memory_is_being_freed;
  base::Vector<Mark> ends;
  {
    const Lock lock(shared().mutex);
    for (const QueuePointer& queue : engine.busy) ends.push_back({queue, queue->added});
  }
  for (const Mark& end : ends) wait(end);
}

}  // namespace oarlock::backend::sim::scheduler
