#include "device/reaper.hpp"

#include "base/log.hpp"
#include "device/progress.hpp"
#include "device/stranded.hpp"
#include "device/workers.hpp"

namespace oarlock::detail {

class Reaper::Trigger final : public Listener {
 public:
  explicit Trigger(Session& session) : session_(session.shared_from_this()) {}

  void wake() noexcept override {
    post([session = session_] { session->reaper.destroy_finished(); });
  }

 private:
  std::shared_ptr<Session> session_;
};

void Reaper::add(std::vector<order::Point> after, Function<void()> destroy) noexcept {
  if (session_.inherited()) {
    static std::atomic<Entry*> abandoned;  // the parent's objects are not ours to destroy
    abandoned = new (std::nothrow) Entry{std::move(after), std::move(destroy)};
    return;
  }
  {
    const std::lock_guard lock(mutex_);
    entries_.push_back({after, std::move(destroy)});
  }
  const auto trigger = std::make_shared<Trigger>(session_);
  bool pending = false;
  for (const order::Point& point : after) {
    pending |= Progress::of(point).notify(point.tick, trigger);
  }
  if (!pending) trigger->wake();
}

std::vector<order::Point> Reaper::awaited() {
  std::vector<order::Point> points;
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries_) {
    points.insert(points.end(), entry.after.begin(), entry.after.end());
  }
  return points;
}

void Reaper::destroy_finished() {
  const base::HeldLog held_log;
  const std::lock_guard one_at_a_time(destroying_);
  std::vector<Entry> finished;
  {
    const std::lock_guard lock(mutex_);
    const auto first = std::stable_partition(entries_.begin(), entries_.end(), [](Entry& entry) {
      return !std::ranges::all_of(entry.after, &order::Point::complete);
    });
    std::move(first, entries_.end(), std::back_inserter(finished));
    entries_.erase(first, entries_.end());
  }
  for (Entry& entry : finished) entry.destroy();
}

void Reaper::drain_finished() {
  if (stranded::any(&session_.device.backend)) return;  // destroying may wait for that work
  for (const auto& stream : session_.dropped_streams()) stream->finish_retiring();
  for (const order::Point& point : awaited()) Progress::of(point).poll(point.tick);
  destroy_finished();
}

void Reaper::drain() {
  for (const order::Point& point : awaited()) {
    Progress::of(point).wait_if_possible({.tick = point.tick, .interruptible = true});
  }
  drain_finished();
}

}  // namespace oarlock::detail
