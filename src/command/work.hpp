#pragma once

#include <oarlock/task.hpp>

#include "command/declared_views.hpp"
#include "command/equipment.hpp"
#include "command/sink.hpp"

namespace oarlock::detail {

/// What the issuer lends a command while it issues or runs it.
class Work {
 public:
  Work(Sink& stream, Equipment& equipment, Run& run) noexcept
      : stream(stream), equipment(equipment), run(run), tick(run.tick), queue_(stream.queue()) {}
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  ~Work() {
    for (Buffer& buffer : workspaces_) equipment.spare_workspaces.push_back(std::move(buffer));
  }

  Sink& stream;
  Equipment& equipment;
  Run& run;
  const order::Tick tick;

  /// Where to add device work; null if it is to be done here and now.
  [[nodiscard]] void* queue() const noexcept { return queue_; }
  void block() noexcept { queue_ = nullptr; }
  /// Whether all earlier work has ended.
  [[nodiscard]] bool drained() const noexcept {
    return stream.completed() + 1 >= tick && !run.behind_own_work;
  }
  /// Whether the host should do this much at once, which beats waking a worker.
  [[nodiscard]] bool is_quick(std::uint64_t bytes) const noexcept {
    return bytes <= 32 * 1024 && drained() && !stream.seeded();
  }

  /// For an entry of `owner`'s table.
  const OarlockWork* for_backend(const Session& owner);
  /// Command::issue and Command::run, for work that is one entry of the stream's own backend.
  template <class Request>
  using Entry = driver::OpenDevice::Entry<OarlockStatus, const OarlockWork*, const Request*>;
  template <class Request>
  Step offer(Entry<Request> entry, const Request* request) {
    Session& session = stream.session();
    const bool queued =
        queue_ != nullptr && session.driver.try_call(entry, for_backend(session), request);
    return queued ? Step::queued : Step::needs_host;
  }
  template <class Request>
  void demand(Entry<Request> entry, const Request* request) {
    stream.session().driver.call(entry, for_backend(stream.session()), request);
  }

  /// For a command of many parts: the vendor has taken one.
  void note_queued() noexcept { run.partly_queued |= queue_ != nullptr; }
  /// For Command::run, which has no Step to return: it is to be called again after a wake.
  void park() noexcept { outcome_ = Step::parked; }
  /// For a Command::run that went back to the queue, and has left work there.
  void end_in_queue() noexcept { outcome_ = Step::queued; }
  [[nodiscard]] Step outcome() const noexcept { return outcome_; }

  /// These two may be called from several threads.
  View workspace(std::size_t bytes);
  void* handle(std::string_view library);
  /// For a command of many steps in one queue: the next may have the workspaces of those before.
  void next_step() noexcept {
    workspaces_in_use_ = 0;
    prepared_.clear();
  }

  void run_task(Function<void(Task&)>& body, const DeclaredViews& declared);
  /// Where a task may find a view.
  [[nodiscard]] Location locate(View view);

 private:
  struct Callbacks : OarlockWork {
    Work* work;
    const Session* owner;
  };

  template <class Body>
  static OarlockStatus serve(const OarlockWork* table, Body body) noexcept;

  void* queue_;
  Step outcome_ = Step::finished;
  const DeclaredViews* declared_ = nullptr;
  Callbacks callbacks_;
  base::RecursiveMutex<base::Rank::work> mutex_;  // preparing a handle takes a workspace
  std::vector<Buffer> workspaces_;
  std::size_t workspaces_in_use_ = 0;  // the first so many
  base::SmallVector<void*, 2> prepared_;
};

}  // namespace oarlock::detail
