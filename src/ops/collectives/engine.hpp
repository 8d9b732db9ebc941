#pragma once

#include <algorithm>
#include <memory>
#include <string_view>

#include "command/work.hpp"
#include "ops/collectives/call.hpp"
#include "stream/live_stream.hpp"

namespace oarlock::detail {
namespace collectives {

/// What carries one rank's data. Its operations keep it alive, and reach it one at a time.
class Engine : public std::enable_shared_from_this<Engine> {
 public:
  Engine(Session& session, int rank, int size, Timeout timeout)
      : session(session.shared_from_this()), rank(rank), size(size), timeout(timeout) {}
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  [[nodiscard]] virtual std::string_view name() const noexcept = 0;
  [[nodiscard]] virtual void* native() const noexcept { return nullptr; }
  /// Throws for what this engine cannot do, before anything is enqueued. False if it can, but not
  /// in place.
  virtual bool check(const Request& /*request*/) const { return true; }
  /// Returns the operation's tick. An exchange's two sides do not overlap.
  virtual order::Tick enqueue(LiveStream& stream, const Request& request, Claims& claims) = 0;
  /// The first cause stays. May be called from any thread.
  virtual void abort(const Error& cause) noexcept = 0;

  const std::shared_ptr<Session> session;
  const int rank, size;
  const Timeout timeout;

  /// Held while an operation is enqueued, so that `last` is the one before it.
  base::RecursiveMutex<base::Rank::collective_order> order_mutex;
  order::Point last;
  RaceChecker::Turns turns;
};

/// An operation that peers depend on, so that the stream must not skip it silently.
template <class Carrier>
class Collective : public Command {
 public:
  std::string_view name() const noexcept final { return request_.name(); }
  const Origin* origin() const noexcept final { return request_.origin.get(); }

 protected:
  Collective(Carrier& engine, const Request& request, Role role = Role::work)
      : Command(role),
        engine_(std::static_pointer_cast<Carrier>(engine.shared_from_this())),
        request_(request) {
    skips_itself = true;
    float_mode = base::FloatMode::current().without_traps();
    bytes = std::max(request.destination_bytes, request.source_bytes);
  }

  /// Before it starts: whether its stream has failed, in which case the peers are told.
  bool skip(Work& work) const {
    const Failure failure = LiveStream::of(work.stream).failures.at(work.tick);
    if (!failure) return false;
    engine_->abort(made_by([&]() -> Error {
      return {ErrorCode::vendor, base::format("rank {} skipped {} after a failure: {}",
                                              engine_->rank, name(), failure->error.what())};
    }));
    return true;
  }

  const std::shared_ptr<Carrier> engine_;
  const Request request_;
};

/// Copies between any two memories, on the calling thread. Nothing is done if they are the same.
void copy_now(Work& work, Location destination, Location source, std::uint64_t bytes);

/// For a worker that polls: the process may exit meanwhile.
void doze(std::chrono::nanoseconds time);

}  // namespace collectives

/// What a Communicator names.
class CommunicatorState {
 public:
  std::shared_ptr<void> keeper;  ///< Holds the device open, for as long as the program may call.
  std::shared_ptr<collectives::Engine> engine;
};

namespace collectives {

Communicator make_handle(std::shared_ptr<void> keeper, std::shared_ptr<Engine> engine);

}  // namespace collectives
}  // namespace oarlock::detail
