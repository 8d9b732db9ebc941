#include "device/reaper.hpp"

#include "device/progress.hpp"
#include "device/stranded.hpp"
#include "device/workers.hpp"

namespace oarlock::detail {

class Reaper::Trigger final : public Listener,
                              public Job,
                              public std::enable_shared_from_this<Trigger> {
 public:
  explicit Trigger(Session& session) : session_(session.shared_from_this()) {}

  void wake() noexcept override {
    Reaper& reaper = session_->reaper;
    std::unique_lock lock(reaper.mutex_);
    const auto entry = reaper.waiting_.find(number);
    if (entry == reaper.waiting_.end() || !reaper.promote(entry)) return;
    if (std::exchange(reaper.posted_, true)) return;
    lock.unlock();
    post(std::shared_ptr<Job>(shared_from_this()));
  }

  std::uint64_t number = 0;  // guarded by the reaper's mutex

 private:
  void run_job() noexcept override {
    Reaper& reaper = session_->reaper;
    for (bool more = true; more;) {
      reaper.destroy_ready();
      const std::lock_guard lock(reaper.mutex_);
      more = reaper.posted_ = !reaper.ready_.empty() && !base::exiting();
    }
  }

  std::shared_ptr<Session> session_;
};

void Reaper::add(std::span<const order::Point> after, Function<void()> destroy) noexcept {
  const base::MustNotFail in_a_destructor;
  Entry added{{after.begin(), after.end()}, std::move(destroy)};
  if (session_.inherited()) {
    static std::atomic<Entry*> abandoned;  // the parent's objects are not ours to destroy
    abandoned = new (base::allocate(sizeof(Entry))) Entry(std::move(added));
    return;
  }
  const auto trigger = std::allocate_shared<Trigger>(base::Allocator<Trigger>(), session_);
  for (const order::Point& point : after) Progress::of(point).notify(point.tick, trigger);
  Entries fresh;
  auto entry = fresh.extract(fresh.emplace(0, std::move(added)).first);
  {
    const std::lock_guard lock(mutex_);
    trigger->number = entry.key() = ++added_;
    waiting_.insert(std::move(entry));
  }
  trigger->wake();
}

std::vector<order::Point> Reaper::awaited() {
  std::vector<order::Point> points;
  const std::lock_guard lock(mutex_);
  for (const auto& [number, entry] : waiting_) {
    points.insert(points.end(), entry.after.begin(), entry.after.end());
  }
  return points;
}

bool Reaper::promote(Entries::iterator entry) noexcept {
  if (!std::ranges::all_of(entry->second.after, &order::Point::complete)) return false;
  ready_.insert(waiting_.extract(entry));
  return true;
}

void Reaper::destroy_ready() noexcept {
  const std::lock_guard one_at_a_time(destroying_);
  Entries finished;
  {
    const std::lock_guard lock(mutex_);
    finished.swap(ready_);
  }
  for (auto& [number, entry] : finished) {
    if (!base::exiting()) entry.destroy();
  }
  if (!base::exiting()) return;
  // No vendor may be called any more, so what they name stays reachable, for leak checkers.
  const std::lock_guard lock(mutex_);
  ready_.merge(finished);
}

void Reaper::drain_finished() {
  if (stranded::any(&session_.device.backend)) return;  // destroying may wait for that work
  for (const auto& stream : session_.dropped_streams()) stream->finish_retiring();
  for (const order::Point& point : awaited()) Progress::of(point).poll(point.tick);
  {
    const std::lock_guard lock(mutex_);
    for (auto entry = waiting_.begin(); entry != waiting_.end();) promote(entry++);
  }
  destroy_ready();
}

void Reaper::drain() {
  for (const order::Point& point : awaited()) {
    Progress::of(point).wait_if_possible({.tick = point.tick, .interruptible = true});
  }
  drain_finished();
}

}  // namespace oarlock::detail
