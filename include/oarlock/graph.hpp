#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <oarlock/device.hpp>
#include <oarlock/handle.hpp>
#include <oarlock/pool.hpp>
#include <oarlock/stream.hpp>

namespace oarlock {

namespace detail {
class GraphState;
class RecordingState;
}  // namespace detail

struct GraphInfo {
  std::size_t operations = 0;
  std::size_t vendor_graphs = 0;   ///< Pieces that the vendor replays with one call each.
  std::uint64_t memory_bytes = 0;  ///< For its temporaries, whether or not others share them.
};

/// Recorded work, ready for Stream::replay. It keeps its kernels, tasks and communicators alive.
/// Its memory goes back to the pool after its last handle, its last replay and the graphs that
/// share it.
class OARLOCK_API Graph : public detail::Handle<detail::GraphState> {
 public:
  [[nodiscard]] Device device() const;
  [[nodiscard]] GraphInfo info() const;
  /// Its operations and their order, for Graphviz.
  [[nodiscard]] std::string dot() const;

 private:
  friend struct detail::Internal;
  using Handle::Handle;
};

struct GraphOptions {
  std::string name{};
  /// Puts this graph's temporaries in the same memory as that one's, and adds what more it needs.
  std::optional<Graph> share_memory{};
  bool native = true;          ///< Uses the vendor's graphs where it has them.
  std::optional<Pool> pool{};  ///< Of its temporaries; by default the device's.
  /// A temporary's memory is free after the last work that declares it, and not only once its
  /// Buffer has gone. For tasks that own the Buffers they use, which then never go.
  bool free_after_last_use = false;
};

/// Streams whose work is written down instead of run. No live stream changes its behaviour, and
/// other threads are not affected. Move-only; dropping it unfinished discards everything.
///
/// On a recording's stream:
/// - Copies of every kind, fills, gemm, launch, submit, call and collectives are checked at the
///   call, and recorded. Plain values, and the bytes of an upload, are those of that moment.
///   Buffers are read at each replay: send each step's inputs with `upload` on the live stream,
///   before `replay`. A host buffer that the graph reads must not change until the replay has
///   ended.
/// - A `call` runs at every replay. So does a task where tasks do the work themselves. Elsewhere a
///   task runs during finish(), at each replay, or both. So no task may depend on host state that
///   changes, or enqueue through oarlock.
/// - Device memory that is allocated there is a temporary of the graph. finish() places it, so its
///   address comes only from Task::data or a launch: View::data, native_memory, allocate_raw, a
///   `call` and live streams refuse it. Its bytes do not survive a replay, and after finish() its
///   views serve only the recorded tasks. Allocate results beforehand.
/// - record and wait order this recording's streams among themselves, and nothing else.
/// - What needs a result or a moment in time (download, synchronize, done, then, native, timing,
///   allocate_host, reserve, commit, decommit, adopting, lending, set_handle, clear_error) throws
///   ErrorCode::invalid_argument. As after any bad input, nothing is recorded and the recording
///   goes on.
class OARLOCK_API Recording {
 public:
  explicit Recording(Device device, GraphOptions options = {});
  Recording(Recording&& other) noexcept = default;
  Recording& operator=(Recording&& other) noexcept;
  ~Recording();

  /// Made on first use. They may form a Context, so code that uses current_context records as it
  /// is.
  [[nodiscard]] Stream stream(int index = 0) const;
  /// The graph ends when all the streams have; nothing needs joining. Afterwards they refuse work.
  /// Takes the graph's memory, so it may throw ErrorCode::out_of_memory, and can then be tried
  /// again.
  [[nodiscard]] Graph finish();

 private:
  std::shared_ptr<detail::RecordingState> state_;
};

}  // namespace oarlock

template <>
struct std::hash<oarlock::Graph> : oarlock::detail::HandleHash {};
