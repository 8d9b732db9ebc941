#include "cpu/pool/runners.hpp"

#include <sched.h>

#include <cerrno>
#include <exception>

#include "base/signals.hpp"
#include "base/thread.hpp"
#include "cpu/pool/waiting.hpp"

namespace oarlock::cpu {

struct Runners::Runner {
  Countdown assigned;
  Countdown finished;
  const Layout* layout = nullptr;
  Function<void()>* body = nullptr;  // null tells the thread to end
  std::exception_ptr exception;
  std::atomic<bool> asleep{false};
};

void Runners::run(const Layout& layout, Function<void()>& body) {
  std::shared_ptr<Runner> runner = take();
  if (!runner) {
    layout.bind_error = EAGAIN;
    return body();
  }
  runner->layout = &layout;
  runner->body = &body;
  runner->finished.reset(1);
  if (runner->asleep) base::note_program_signals();
  runner->assigned.lower(1);
  // On a chosen core, spinning would take time from the work.
  runner->finished.wait(layout.cpus.has(::sched_getcpu()) ? std::chrono::nanoseconds(0) : spin_);

  const std::exception_ptr exception = std::exchange(runner->exception, nullptr);
  {
    const std::lock_guard lock(mutex_);
    const base::MustNotFail it_has_run;
    idle_.push_back(std::move(runner));
  }
  if (exception) std::rethrow_exception(exception);
}

std::shared_ptr<Runners::Runner> Runners::take() {
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    std::shared_ptr<Runner> runner = std::move(idle_.back());
    idle_.pop_back();
    return runner;
  }
  auto runner = std::make_shared<Runner>();
  runner->assigned.reset(1);
  const auto serve = [self = shared_from_this(), runner] { self->serve(runner); };
  return base::start_thread("oarlock-bound", serve) ? runner : nullptr;
}

void Runners::serve(const std::shared_ptr<Runner>& runner) {
  constexpr std::chrono::seconds idle_lifetime{10};
  for (const Layout* bound_to = nullptr;;) {
    runner->asleep = !runner->assigned.wait(spin_, std::chrono::seconds(0));
    if (runner->asleep) base::block_signals();
    while (!runner->assigned.wait({}, idle_lifetime)) {
      const std::lock_guard lock(mutex_);
      if (std::erase(idle_, runner) != 0) return;
    }
    if (runner->body == nullptr) return;
    runner->assigned.reset(1);
    base::adopt_program_signals();
    if (const Layout* layout = runner->layout; layout != bound_to) {
      const int error = layout->cpus.bind_this_thread();
      if (error != 0) layout->bind_error = error;
      bound_to = error == 0 ? layout : nullptr;
    }
    try {
      (*runner->body)();
    } catch (...) {
      runner->exception = std::current_exception();
    }
    runner->finished.lower(1);
  }
}

void Runners::dismiss() noexcept {
  const std::lock_guard lock(mutex_);
  for (const auto& runner : idle_) {
    runner->body = nullptr;
    runner->assigned.lower(1);
  }
  idle_.clear();
}

}  // namespace oarlock::cpu
