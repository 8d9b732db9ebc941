#pragma once

#include "command/recording_sink.hpp"
#include "graph/graph.hpp"
#include "graph/inert_sink.hpp"
#include "order/moment.hpp"

namespace oarlock::detail {

class Recorder;

/// A point of a recording's stream.
struct RecordedPoint {
  LineClock heads;       ///< The operations that later work directly follows.
  order::Moment moment;  ///< The same point, for the race checker.
};

/// What a Recording owns. Its streams, events and temporaries keep it, emptied, after it has ended.
class RecordingState : public std::enable_shared_from_this<RecordingState> {
 public:
  using Lock = std::unique_lock<base::Mutex<base::Rank::graph>>;

  RecordingState(Lease lease, GraphOptions options);

  Stream stream(int index);
  Graph finish();
  /// Drops all that is left, its streams included.
  void discard() noexcept;

  /// Throws unless work may be recorded now.
  [[nodiscard]] Lock lock_open();
  /// Gives `stand_in` real memory, if the backend's checks could be shown a temporary.
  void prepare_checks();
  /// Throws as lock_open does.
  std::shared_ptr<GraphAllocator> allocator();

  const std::shared_ptr<Session> session;
  const std::shared_ptr<const std::string> name;
  Region stand_in;

  Lock::mutex_type mutex;  ///< Guards the rest, and the fields of its streams.
  Script script;
  std::vector<OperationIndex> line_ends;  ///< The last operation of each line.
  std::map<const void*, RecordedPoint> last_turns;
  std::unique_ptr<RaceChecker::Sandbox> sandbox;

 private:
  enum class Phase { open, finishing, finished, discarded };

  void end(Phase phase) noexcept;

  Phase phase_ = Phase::open;
  Lease lease_;
  GraphOptions options_;
  std::shared_ptr<GraphAllocator> allocator_;
  std::map<int, std::shared_ptr<Recorder>> streams_;
};

/// A recording's stream: the sink that writes commands down.
class Recorder final : public InertSink<RecordingSink> {
 public:
  /// Hold the recording's lock.
  Recorder(std::shared_ptr<RecordingState> recording, int index);

  order::Tick enqueue(EntryPtr&& entry, Claims* claims) override;
  void wait_for(const MarkerPtr& marker) override;
  Buffer allocate(MemoryKind kind, std::size_t bytes, const AllocateOptions& options) override;
  void check_open() const override { static_cast<void>(recording_->lock_open()); }
  void prepare_checks() override { recording_->prepare_checks(); }
  Buffer allocate_kept(std::size_t bytes) override;
  MarkerPtr mark() override;
  void follow_turn(const void* turn) override;

  /// Stream::replay: appends the graph's operations.
  void include(const GraphState& graph, std::span<const Access> only, SourceLine where);

 private:
  class Inclusion;
  class TemporarySource;

  // Hold the recording's lock for these.
  std::uint32_t new_line();
  std::shared_ptr<Temporary> new_temporary(std::uint32_t index, std::uint64_t bytes,
                                           std::uint64_t alignment) const;
  void follow(const RecordedPoint& point);
  /// The entry for that turn in `last_turns`, which it follows.
  RecordedPoint& take_turn(const void* turn);
  void judge(std::string_view operation, const Claims& claims);
  [[nodiscard]] std::vector<OperationIndex> heads() const;
  [[nodiscard]] RecordedPoint now() const noexcept { return {heads_, order::Moment::now(actor)}; }

  const std::shared_ptr<RecordingState> recording_;
  /// Its own, and then those for the other lines of graphs that are replayed here.
  std::vector<std::uint32_t> lines_;
  LineClock heads_;
};

}  // namespace oarlock::detail
