// Stream::submit, run and call: user code as stream work.
#include <oarlock/stream.hpp>

#include "ops/user_command.hpp"
#include "stream/awaited_work.hpp"
#include "stream/live_stream.hpp"

namespace oarlock {
namespace detail {
namespace {

class LabelledCommand : public UserCommand {
 public:
  std::string_view name() const noexcept final { return {name_.data(), name_.size()}; }
  SourceLine where() const noexcept final { return where_; }

 protected:
  LabelledCommand(std::string_view kind, std::string_view label, SourceLine where)
      : name_(label.empty() ? kind : label), where_(where) {}

 private:
  base::SmallVector<char, 48> name_;
  SourceLine where_;
};

class TaskCommand final : public LabelledCommand {
 public:
  TaskCommand(Function<void(Task&)>&& body, const Claims& claims, std::string_view label,
              SourceLine where, bool on_host)
      : LabelledCommand("task", label, where), own_body_(std::move(body)), declared_(claims) {
    may_ask_for_workspace = true;
    host_only = on_host;
  }
  TaskCommand(const TaskCommand& other, const Relocation& moved)
      : LabelledCommand("task", other.name(), other.where()),
        body_(other.body_),
        declared_(other.declared_, moved) {
    may_ask_for_workspace = true;
    host_only = other.host_only;
    float_mode = other.float_mode;
  }

  Step issue(Work& work) const override {
    work.run_task(body_, declared_);
    return Step::queued;
  }
  void run(Work& work) const override { run_on_host(work, body_, declared_); }

  EntryPtr relocated(const Mover& moved) const override {
    return moved.make<TaskCommand>(*this, moved);
  }
  std::optional<OarlockWorkKind> queued_as(Session& /*session*/) const override {
    if (host_only) return std::nullopt;
    return OARLOCK_WORK_TASK;
  }

 private:
  mutable Function<void(Task&)> own_body_;  // what it does to its captures is the program's affair
  Function<void(Task&)>& body_ = own_body_;
  DeclaredViews declared_;
};

class CallCommand final : public LabelledCommand {
 public:
  CallCommand(Function<void()>&& body, std::string_view label, SourceLine where)
      : LabelledCommand("call", label, where), body_(std::move(body)) {
    host_only = true;
  }

  void run(Work& /*work*/) const override { body_(); }

 private:
  mutable Function<void()> body_;
};

void claim_for_task(Sink& stream, const Accesses& accesses, std::string_view call, Claims& claims) {
  claims.need = Claims::Need::parts;
  for (const Access& access : accesses.items()) {
    check_reachable(stream, claims.add(access, call), Reach::task);
  }
}

Failure wait_unseen(LiveStream& stream) {
  AwaitedWork work(stream, /*holds_handle=*/true);
  work.hide();
  return work.wait({});
}

}  // namespace
}  // namespace detail

void Stream::submit(Accesses accesses, Function<void(Task&)> work, std::string_view label,
                    SourceLine where) const {
  detail::Sink& stream = detail::Sink::of(*this);
  if (!work) base::fail(ErrorCode::invalid_argument, "submit: the work is empty");
  detail::Claims claims(stream);
  detail::claim_for_task(stream, accesses, "submit", claims);
  stream.enqueue(stream.make<detail::TaskCommand>(std::move(work), claims, label, where,
                                                  stream.tasks_on_host()),
                 &claims);
}

void Stream::run(Accesses accesses, Function<void(Task&)> work, std::string_view label,
                 SourceLine where) const {
  detail::LiveStream& stream = detail::LiveStream::of(*this, "Stream::run");
  if (!work) base::fail(ErrorCode::invalid_argument, "run: the work is empty");
  if (stream.completed() < stream.enqueued()) {
    if (const detail::Failure failure = detail::wait_unseen(stream)) failure->raise();
  }
  {
    detail::Claims claims(stream);
    detail::claim_for_task(stream, accesses, "run", claims);
    // Shared, since a stream that turns out to be busy has used up the first command.
    const auto body = std::make_shared<Function<void(Task&)>>(std::move(work));
    const auto command = [&] {
      return stream.make<detail::TaskCommand>([body](Task& task) { (*body)(task); }, claims, label,
                                              where, stream.tasks_on_host());
    };
    if (!stream.tasks_on_host() || !stream.run_if_idle(command(), claims, nullptr)) {
      stream.enqueue(command(), &claims);
    }
  }
  if (const detail::Failure failure = detail::wait_unseen(stream)) failure->raise();
}

void Stream::call(Accesses accesses, Function<void()> callback, std::string_view label,
                  SourceLine where) const {
  detail::Sink& stream = detail::Sink::of(*this);
  if (!callback) base::fail(ErrorCode::invalid_argument, "call: the callback is empty");
  detail::Claims claims;
  claims.need = detail::Claims::Need::parts;
  for (const Access& access : accesses.items()) claims.add(access, "call");
  stream.enqueue(stream.make<detail::CallCommand>(std::move(callback), label, where), &claims);
}

}  // namespace oarlock
