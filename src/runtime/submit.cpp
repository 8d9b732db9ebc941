// Stream::submit and Stream::call: user code as stream work.
#include <oarlock/stream.hpp>

#include "cpu/internal.hpp"
#include "runtime/claims.hpp"
#include "runtime/work.hpp"

namespace oarlock {
namespace detail {
namespace {

class UserOperation : public Operation {
 public:
  std::string_view name() const noexcept final { return {name_.data(), name_.size()}; }

 protected:
  UserOperation(std::string_view kind, std::string_view label)
      : Operation(Role::user_code), name_(label.empty() ? kind : label) {
    float_mode = base::FloatMode::current();
  }

 private:
  base::SmallVector<char, 48> name_;
};

class TaskOperation final : public UserOperation {
 public:
  TaskOperation(Function<void(Task&)>&& body, const Claims& claims, std::string_view label)
      : UserOperation("task", label), body_(std::move(body)) {
    for (const Claim& claim : claims.items())
      declared_.push_back({claim.access.view, claim.location});
  }

  Step issue(Work& work) override {
    work.run_task(body_, declared_);
    return Step::queued;
  }

  void run(Work& work) override {
    const auto& threads = work.stream.options().threads;
    if (!threads || !cpu::is_bound(*threads)) return work.run_task(body_, declared_);
    Function<void()> on_cores = [&] {
      const TaskFrame frame(work.stream, tick, TaskFrame::Kind::operation, moment);
      work.run_task(body_, declared_);
    };
    cpu::run_on_cores(*threads, on_cores);
  }

 private:
  Function<void(Task&)> body_;
  base::SmallVector<Resolved, 4> declared_;
};

class CallOperation final : public UserOperation {
 public:
  CallOperation(Function<void()>&& body, std::string_view label)
      : UserOperation("call", label), body_(std::move(body)) {
    needs_host = true;
  }

  void run(Work& /*work*/) override { body_(); }

 private:
  Function<void()> body_;
};

}  // namespace
}  // namespace detail

void Stream::submit(Accesses accesses, Function<void(Task&)> work, std::string_view label) const {
  detail::StreamState& stream = detail::StreamState::of(*this);
  if (!work) base::fail(ErrorCode::invalid_argument, "submit: the work is empty");
  detail::Claims claims;
  for (const Access& access : accesses.items()) {
    check_reachable(stream, claims.add(access, "submit"), detail::Reach::task);
  }
  auto operation = std::make_unique<detail::TaskOperation>(std::move(work), claims, label);
  operation->needs_host = stream.queue() == nullptr || stream.session().device.host_tasks;
  stream.enqueue(std::move(operation), &claims);
}

void Stream::call(Accesses accesses, Function<void()> callback, std::string_view label) const {
  detail::StreamState& stream = detail::StreamState::of(*this);
  if (!callback) base::fail(ErrorCode::invalid_argument, "call: the callback is empty");
  detail::Claims claims;
  for (const Access& access : accesses.items()) claims.add(access, "call");
  stream.enqueue(std::make_unique<detail::CallOperation>(std::move(callback), label), &claims);
}

}  // namespace oarlock
