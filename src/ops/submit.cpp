// Stream::submit and Stream::call: user code as stream work.
#include <oarlock/stream.hpp>

#include "command/work.hpp"
#include "cpu/internal.hpp"

namespace oarlock {
namespace detail {
namespace {

class UserCommand : public Command {
 public:
  std::string_view name() const noexcept final { return {name_.data(), name_.size()}; }

 protected:
  UserCommand(std::string_view kind, std::string_view label)
      : Command(Role::user_code), name_(label.empty() ? kind : label) {
    float_mode = base::FloatMode::current();
  }

 private:
  base::SmallVector<char, 48> name_;
};

class TaskCommand final : public UserCommand {
 public:
  TaskCommand(Function<void(Task&)>&& body, const Claims& claims, std::string_view label,
              bool on_host)
      : UserCommand("task", label), body_(std::move(body)), declared_(claims) {
    may_ask_for_workspace = true;
    host_only = on_host;
  }

  Step issue(Work& work) const override {
    work.run_task(body_, declared_);
    return Step::queued;
  }

  void run(Work& work) const override {
    const auto& threads = work.stream.options().threads;
    if (!threads || !cpu::is_bound(*threads)) return work.run_task(body_, declared_);
    Function<void()> on_cores = [&] {
      const TaskFrame frame(work.stream, work.tick, TaskFrame::Kind::command, work.run.moment);
      work.run_task(body_, declared_);
    };
    cpu::run_on_cores(*threads, on_cores);
  }

 private:
  mutable Function<void(Task&)> body_;  // what it does to its captures is the program's affair
  DeclaredViews declared_;
};

class CallCommand final : public UserCommand {
 public:
  CallCommand(Function<void()>&& body, std::string_view label)
      : UserCommand("call", label), body_(std::move(body)) {
    host_only = true;
  }

  void run(Work& /*work*/) const override { body_(); }

 private:
  mutable Function<void()> body_;
};

}  // namespace
}  // namespace detail

void Stream::submit(Accesses accesses, Function<void(Task&)> work, std::string_view label) const {
  detail::Sink& stream = detail::Sink::of(*this);
  if (!work) base::fail(ErrorCode::invalid_argument, "submit: the work is empty");
  detail::Claims claims;
  for (const Access& access : accesses.items()) {
    check_reachable(stream, claims.add(access, "submit"), detail::Reach::task);
  }
  const bool on_host = stream.queue() == nullptr || stream.session().device.host_tasks;
  stream.enqueue(detail::one_shot<detail::TaskCommand>(std::move(work), claims, label, on_host),
                 &claims);
}

void Stream::call(Accesses accesses, Function<void()> callback, std::string_view label) const {
  detail::Sink& stream = detail::Sink::of(*this);
  if (!callback) base::fail(ErrorCode::invalid_argument, "call: the callback is empty");
  detail::Claims claims;
  for (const Access& access : accesses.items()) claims.add(access, "call");
  stream.enqueue(detail::one_shot<detail::CallCommand>(std::move(callback), label), &claims);
}

}  // namespace oarlock
