#include <oarlock/context.hpp>

#include <list>

#include "base/format.hpp"
#include "device/internal.hpp"
#include "stream/awaited_work.hpp"
#include "stream/live_stream.hpp"

namespace oarlock {
namespace detail {

struct ContextState {
  std::vector<Stream> compute, transfer;
  base::Mutex<base::Rank::fields> mutex;
  std::optional<Communicator> communicator;

  template <class Visit>
  void for_each_stream(Visit visit) const {
    for (const Stream& stream : compute) visit(stream);
    for (const Stream& stream : transfer) visit(stream);
  }
};

namespace {

class DeviceContext final : public DefaultContext {
 public:
  explicit DeviceContext(const Context& context) : context(context) {}

  long private_handles(const Progress& stream) const override {
    const auto& state = Internal::state(context);
    long count = 0;
    state->for_each_stream([&](const Stream& own) { count += own.id() == stream.id() ? 1 : 0; });
    return state.use_count() == 1 ? count : 0;
  }

  const Context context;
};

std::vector<Stream> make_streams(Device device, const ContextOptions& options,
                                 std::string_view role, int count) {
  constexpr int most_streams = 1 << 16;
  if (options.compute_streams < 1 || options.transfer_streams < 0 || count > most_streams) {
    base::fail(
        ErrorCode::invalid_argument,
        "a Context takes 1 to {} compute streams and 0 to {} transfer streams, not {} and {}",
        most_streams, most_streams, options.compute_streams, options.transfer_streams);
  }
  std::vector<Stream> streams;
  for (int index = 0; index < count; ++index) {
    StreamOptions each = options.streams;
    each.name = base::format("{}{}{} {}", each.name, each.name.empty() ? "" : " ", role, index);
    streams.emplace_back(device, std::move(each));
  }
  return streams;
}

Stream stream_at(const std::vector<Stream>& streams, std::string_view role, int index) {
  if (index < 0 || static_cast<std::size_t>(index) >= streams.size()) {
    base::fail(ErrorCode::invalid_argument,
               "there is no {} stream {}; the context has {}, numbered from 0", role, index,
               streams.size());
  }
  return streams[static_cast<std::size_t>(index)];
}

constinit thread_local ContextGuard* innermost_guard = nullptr;

}  // namespace
}  // namespace detail

Context::Context(Device device,
                 ContextOptions options)  // NOLINT(performance-unnecessary-value-param)
    : Handle(std::make_shared<detail::ContextState>()) {
  state_->compute = detail::make_streams(device, options, "compute", options.compute_streams);
  state_->transfer = detail::make_streams(device, options, "transfer", options.transfer_streams);
}

Context::Context(std::vector<Stream> compute, std::vector<Stream> transfer)
    : Handle(std::make_shared<detail::ContextState>()) {
  if (compute.empty()) {
    base::fail(ErrorCode::invalid_argument, "a Context needs at least one compute stream");
  }
  state_->compute = std::move(compute);
  state_->transfer = std::move(transfer);
  state_->for_each_stream([&](const Stream& stream) {
    if (stream.device() == device()) return;
    base::fail(ErrorCode::invalid_argument,
               "a Context's streams must be of one device, but these are of {} and {}",
               device().id(), stream.device().id());
  });
}

Device Context::device() const { return state_->compute.front().device(); }
Stream Context::compute(int index) const {
  return detail::stream_at(state_->compute, "compute", index);
}
Stream Context::transfer(int index) const {
  return detail::stream_at(state_->transfer, "transfer", index);
}
std::vector<Stream> Context::compute_streams() const { return state_->compute; }
std::vector<Stream> Context::transfer_streams() const { return state_->transfer; }

void Context::wait(const Event& input) const {
  state_->for_each_stream([&](const Stream& stream) { stream.wait(input); });
}

Event Context::join() const {
  const Stream& first = state_->compute.front();
  state_->for_each_stream([&](const Stream& stream) { first.wait(stream); });
  return first.record();
}

void Context::synchronize(Timeout timeout) const {
  const base::Deadline deadline(timeout);
  std::list<detail::AwaitedWork> all;
  state_->for_each_stream([&](const Stream& stream) {
    all.emplace_back(detail::LiveStream::of(stream, "Context::synchronize"), /*holds_handle=*/true);
  });
  detail::Failure first;
  for (detail::AwaitedWork& work : all) {
    const detail::Failure failure = work.wait(deadline);
    if (!first) first = failure;
  }
  if (first) first->raise();
}

std::optional<Communicator> Context::communicator() const {
  const std::lock_guard lock(state_->mutex);
  return state_->communicator;
}

void Context::set_communicator(std::optional<Communicator> communicator) const {
  if (communicator && communicator->device() != device()) {
    base::fail(ErrorCode::invalid_argument,
               "a Context of {} cannot take rank {}, which is on {}; give it that device's rank",
               device().id(), communicator->rank(), communicator->device().id());
  }
  const std::lock_guard lock(state_->mutex);
  state_->communicator.swap(communicator);
}

Context current_context(Device device) {
  for (const ContextGuard* guard = detail::innermost_guard; guard != nullptr;
       guard = guard->outer_) {
    if (guard->context_.device() == device) return guard->context_;
  }
  const detail::Lease session = detail::Internal::state(device).open();
  std::shared_ptr<detail::DefaultContext> fresh;  // a loser of the race goes outside the lock
  std::unique_lock lock(session->context_mutex);
  if (!session->default_context) {
    lock.unlock();
    fresh = std::make_shared<detail::DeviceContext>(Context(device));
    lock.lock();
    if (!session->default_context) session->default_context = fresh;
  }
  return static_cast<const detail::DeviceContext&>(*session->default_context).context;
}

void set_default_context(Context context) {  // NOLINT(performance-unnecessary-value-param)
  detail::Session& session =
      detail::LiveStream::of(context.compute(), "set_default_context").session();
  std::shared_ptr<detail::DefaultContext> other = std::make_shared<detail::DeviceContext>(context);
  const std::lock_guard lock(session.context_mutex);
  session.default_context.swap(other);
}

// NOLINTBEGIN(performance-unnecessary-value-param): moving a handle copies it.
ContextGuard::ContextGuard(Context context)
    : context_(context), outer_(std::exchange(detail::innermost_guard, this)) {}
// NOLINTEND(performance-unnecessary-value-param)

ContextGuard::~ContextGuard() {
  ContextGuard** link = &detail::innermost_guard;  // guards in containers may end in any order
  while (*link != nullptr && *link != this) link = &(*link)->outer_;
  if (*link == this) *link = outer_;
}

}  // namespace oarlock
