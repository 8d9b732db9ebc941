#pragma once

#include "command/work.hpp"
#include "cpu/internal.hpp"

namespace oarlock::detail {

/// The program's own code as stream work. It computes in its caller's floating-point mode.
class UserCommand : public Command {
 protected:
  UserCommand() noexcept : Command(Role::user_code) { float_mode = base::FloatMode::current(); }
  ~UserCommand() = default;

  /// Runs a task that does the work itself, on the stream's own cores if it has some.
  static void run_on_host(Work& work, Function<void(Task&)>& body, const DeclaredViews& declared) {
    const auto& threads = work.stream.options().threads;
    if (!threads || !cpu::is_bound(*threads)) return work.run_task(body, declared);
    Function<void()> on_cores = [&] {
      const TaskFrame frame(work.stream, work.tick, TaskFrame::Kind::command, work.run.moment);
      work.run_task(body, declared);
    };
    cpu::run_on_cores(*threads, on_cores);
  }
};

}  // namespace oarlock::detail
