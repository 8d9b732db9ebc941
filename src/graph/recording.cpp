// A recording's beginning and end.
#include "graph/recording.hpp"

#include "base/text.hpp"
#include "memory/pools.hpp"

namespace oarlock {
namespace detail {
namespace {

constexpr std::uint64_t stand_in_bytes = 256;

std::string name_or_number(const std::string& name) {
  static constinit std::atomic<std::uint64_t> unnamed{0};
  return name.empty() ? base::format("#{}", ++unnamed) : name;
}

void check_options(Device device, const GraphOptions& options) {
  if (options.share_memory && options.share_memory->device() != device) {
    base::fail(
        ErrorCode::invalid_argument,
        "a graph of {} cannot share the memory of one of {}; name a graph of the same device",
        device.id(), options.share_memory->device().id());
  }
  if (options.share_memory) Internal::state(*options.share_memory)->session->check_process();
  if (!options.pool) return;
  const bool on_host = options.pool->options().kind == MemoryKind::host;
  if (!on_host && options.pool->device() == device) return;
  base::fail(ErrorCode::invalid_argument,
             "a graph of {} cannot keep its temporaries in a pool of {} memory of {}; give it a "
             "pool of its own device's memory",
             device.id(), on_host ? "host" : "device", options.pool->device().id());
}

void give_back_stand_in(Session& session, void* handle) noexcept {
  session.reaper.add({}, [driver = &session.driver, handle] {
    driver->call_if_possible(&OarlockBackend::deallocate, handle, stand_in_bytes);
  });
}

RecordingState& state_or_throw(const std::shared_ptr<RecordingState>& state) {
  if (!state) base::fail(ErrorCode::invalid_argument, "the Recording was moved from");
  state->session->check_process();
  return *state;
}

}  // namespace

RecordingState::RecordingState(Lease lease, GraphOptions options)
    : session(lease->shared_from_this()),
      name(std::make_shared<const std::string>(name_or_number(options.name))),
      stand_in{.session = session.get(),
               .kind = MemoryKind::device,
               .on_host = session->device.host_memory},
      lease_(std::move(lease)),
      options_(std::move(options)) {
  const Device device = Internal::wrap(session->device);
  check_options(device, options_);
  alignas(256) static constexpr std::array<std::byte, stand_in_bytes> never_touched{};
  if (stand_in.on_host) stand_in.address = const_cast<std::byte*>(never_touched.data());
  allocator_ =
      std::make_shared<GraphAllocator>(options_.pool ? *options_.pool : device.pool(), *name);
}

RecordingState::Lock RecordingState::lock_open() {
  Lock lock(mutex);
  if (phase_ == Phase::open) return lock;
  base::fail(ErrorCode::invalid_argument,
             "the recording of graph {} {}, so it takes no more work; use a live stream, or start "
             "another Recording",
             base::quoted(*name),
             phase_ == Phase::discarded   ? "has been dropped"
             : phase_ == Phase::finishing ? "is being finished"
                                          : "is finished");
}

std::shared_ptr<GraphAllocator> RecordingState::allocator() {
  const Lock lock = lock_open();
  return allocator_;
}

Stream RecordingState::stream(int index) {
  constexpr int most_streams = 1 << 16;
  if (index < 0 || index >= most_streams) {
    base::fail(ErrorCode::invalid_argument, "a recording's streams are 0 to {}, not {}",
               most_streams - 1, index);
  }
  const Lock lock(mutex);
  auto found = streams_.find(index);
  if (found == streams_.end()) {
    found = streams_.emplace(index, std::make_shared<Recorder>(shared_from_this(), index)).first;
  }
  return Internal::wrap<Stream>(std::shared_ptr<Sink>(found->second));
}

void RecordingState::prepare_checks() {
  const OarlockBackend& table = session->driver.table();
  const bool checks = table.check_gemm != nullptr || table.check_launch != nullptr ||
                      table.check_collective != nullptr;
  Lock lock = lock_open();
  if (!checks || stand_in.on_host || stand_in.handle != nullptr || script.temporaries.empty())
    return;
  const Lease open = lease_;
  lock.unlock();
  auto allocation = driver::sized<OarlockAllocation>();
  making_room(*session, [&] {
    session->driver.call(&OarlockBackend::allocate, stand_in_bytes, &allocation);
  });
  lock.lock();
  const bool needed = stand_in.handle == nullptr && lease_;
  if (needed) stand_in.handle = allocation.handle;
  lock.unlock();
  if (!needed) give_back_stand_in(*session, allocation.handle);
}

Graph RecordingState::finish() {
  Lock lock = lock_open();
  std::vector<OperationIndex> held_until;
  held_until.reserve(script.temporaries.size());
  for (const auto& temporary : script.temporaries) {
    held_until.push_back(options_.free_after_last_use ? no_operation
                         : temporary->held            ? line_ends[temporary->line]
                                                      : temporary->held_until);
  }
  phase_ = Phase::finishing;  // so nothing else touches the script, and tasks may run meanwhile
  lock.unlock();
  std::shared_ptr<GraphState> graph;
  try {
    if (const Error* fault = session->driver.lost()) throw Error(*fault);
    graph = std::make_shared<GraphState>(lease_, options_, name, script, std::move(held_until),
                                         *allocator_);
  } catch (...) {
    lock.lock();
    phase_ = Phase::open;
    throw;
  }
  end(Phase::finished);
  return Internal::wrap<Graph>(std::move(graph));
}

void RecordingState::end(Phase phase) noexcept {
  Lock lock(mutex);
  if (phase_ != Phase::finished) phase_ = phase;
  // These go after the lock is released.
  const Lease lease = std::move(lease_);
  const GraphOptions options = std::move(options_);
  options_ = {};
  const auto allocator = std::move(allocator_);
  const auto turns = std::move(script.turns);
  sandbox.reset();
  last_turns.clear();
  for (const auto& [index, stream] : streams_) stream->actor->retire();
  lock.unlock();
  if (lease && stand_in.handle != nullptr) give_back_stand_in(*session, stand_in.handle);
  script.operations.clear();
  script.temporaries.clear();
  script.buffers.clear();
}

void RecordingState::discard() noexcept {
  if (session->inherited()) return;
  end(Phase::discarded);
  streams_.clear();
}

}  // namespace detail

Recording::Recording(Device device, GraphOptions options)
    : state_(std::make_shared<detail::RecordingState>(detail::Internal::state(device).open(),
                                                      std::move(options))) {}

Recording& Recording::operator=(Recording&& other) noexcept {
  Recording taken(std::move(other));
  state_.swap(taken.state_);
  return *this;
}

Recording::~Recording() {
  if (state_) state_->discard();
}

Stream Recording::stream(int index) const { return detail::state_or_throw(state_).stream(index); }
Graph Recording::finish() { return detail::state_or_throw(state_).finish(); }

}  // namespace oarlock
