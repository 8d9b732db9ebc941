#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include <oarlock/buffer.hpp>
#include <oarlock/cpu.hpp>
#include <oarlock/device.hpp>
#include <oarlock/event.hpp>
#include <oarlock/function.hpp>
#include <oarlock/handle.hpp>
#include <oarlock/program.hpp>
#include <oarlock/task.hpp>
#include <oarlock/types.hpp>

namespace oarlock {

class Graph;

namespace detail {
class Sink;

template <class T>
concept LaunchArgument = std::is_same_v<T, Access> || KernelValue<T>;
}  // namespace detail

/// A hint, which devices without Feature::stream_priority ignore.
enum class Priority : int { low = -1, normal = 0, high = 1 };

struct StreamOptions {
  std::string name{};
  Priority priority = Priority::normal;
  std::optional<cpu::ThreadPool> threads{};  ///< On cpu and sim; by default a shared pool.
};

/// The shape of a strided copy, in bytes. A pitch of 0 means dense.
struct Rows {
  std::size_t count = 0, bytes = 0;
  std::size_t destination_pitch = 0, source_pitch = 0;
};

/// An ordered queue of work on one device. Dropping the last handle neither blocks nor cancels.
///
/// A call that is given bad input throws, and enqueues nothing. When work fails, what follows it
/// may not run. The failure is thrown by synchronize(), by download() and by events recorded after
/// it, and passes to streams that wait for those events. It stays until clear_error();
/// ErrorCode::device_lost stays for good.
class OARLOCK_API Stream : public detail::Handle<detail::Sink> {
 public:
  explicit Stream(Device device, StreamOptions options = {});
  /// Borrows another library's stream; null is the vendor's default one. `native` must live until
  /// `release` runs. Adopting it again gives the same stream. A call on an adopted stream returns
  /// only once its work is in the vendor's queue, so it blocks where another stream would defer.
  [[nodiscard]] static Stream adopt(Device device, void* native, StreamOptions options = {},
                                    Function<void()> release = {});

  [[nodiscard]] Device device() const;
  [[nodiscard]] std::uint64_t id() const;  ///< Never reused.
  [[nodiscard]] const StreamOptions& options() const;
  /// The vendor's stream, or null where the device has none. Returns once all earlier work is in
  /// the vendor's queue. What the caller adds there counts as this stream's work.
  [[nodiscard]] void* native() const;
  /// Lends later work on this stream a library handle made elsewhere, in place of its own. Null
  /// takes the loan back.
  void set_handle(std::string_view library, void* handle) const;

  /// From the device's default pool: see Pool::allocate.
  [[nodiscard]] Buffer allocate(std::size_t bytes, const AllocateOptions& options = {}) const;
  /// Host memory for asynchronous copies. The caller may write to it at once.
  [[nodiscard]] Buffer allocate_host(std::size_t bytes, const AllocateOptions& options = {}) const;

  /// For memory from Pool::reserve; any other is always committed, and these three do nothing to
  /// it.
  ///
  /// Backs every page that the range touches, for later work on any stream. Committed pages keep
  /// their bytes, and new ones hold anything. They count as in use, and against the limits. It may
  /// wait for pending frees, as an allocation does. After ErrorCode::out_of_memory nothing has
  /// changed.
  void commit(View range) const;
  /// As commit, but false where that would wait or be out of memory.
  [[nodiscard]] bool try_commit(View range) const;
  /// Frees the pages that lie wholly inside the range; the buffer's end counts as a page's. As with
  /// dropping a Buffer, they are gone for later calls at once, and go elsewhere only after the
  /// earlier work that named the buffer, on any stream, and all of this stream's. It does not
  /// block, races with nothing, and clears their history in the race checker.
  void decommit(View range) const;

  /// Between any two buffers: host, this device, a peer, another vendor's. The sizes must match
  /// and the ranges must not overlap.
  template <class = void>  // so that braces in third place always mean Rows
  void copy(View destination, View source, SourceLine where = SourceLine::here()) const {
    copy_bytes(destination, source, where);
  }
  /// Each view must hold its rows, and no destination row may overlap a source row.
  void copy(View destination, View source, Rows rows, SourceLine where = SourceLine::here()) const;
  /// Many copies as one operation, in no order, between any two buffers that copy takes. Each piece
  /// must lie in both views, and none may write what another reads or writes, or what it reads
  /// itself. The pieces are copied at the call.
  void copy_pieces(View destination, View source, std::span<const Piece> pieces,
                   SourceLine where = SourceLine::here()) const;
  void zero(View destination, SourceLine where = SourceLine::here()) const;
  /// Repeats a pattern of 1, 2, 4 or 8 bytes, which must divide the size.
  template <class T>
  requires std::is_trivially_copyable_v<T>
  void fill(View destination, T pattern, SourceLine where = SourceLine::here()) const {
    fill_bytes(destination, &pattern, sizeof(T), where);
  }
  /// From ordinary memory of the same size, which may be changed or freed on return. The bytes are
  /// staged; with more than 64 MiB staged, the call waits for as long as the stream makes progress.
  template <PlainRange Range>
  void upload(View destination, const Range& source, SourceLine where = SourceLine::here()) const {
    upload_bytes(destination, std::ranges::data(source), bytes_of(source), where);
  }
  /// To ordinary, writable memory of the same size. Blocks until it has arrived.
  template <PlainRange Range>
  void download(Range&& destination, View source, SourceLine where = SourceLine::here()) const {
    download_bytes(std::ranges::data(destination), bytes_of(destination), source, where);
  }

  /// The way to run any kernel. `work` runs at most once, in order, one at a time per stream, on
  /// the caller or on a library thread, with the device current: capture by value. Where streams
  /// are the vendor's it enqueues on task.native_stream(); on cpu, sim and sophgo it does the work
  /// itself. An exception from it fails the stream with ErrorCode::task_failed; an oarlock::Error
  /// keeps its own code. Declared memory must be the device's own, an accessible peer's, or host
  /// memory that the device can reach.
  void submit(Accesses accesses, Function<void(Task&)> work, std::string_view label = {},
              SourceLine where = SourceLine::here()) const;
  /// As submit, but returns once the work has ended, and throws the stream's failure. The race
  /// checker does not count this as a wait, so a framework can compute at once what its users'
  /// programs must take for asynchronous. On cpu, and on sim without a seed, the caller runs `work`
  /// unless another thread is using the stream.
  void run(Accesses accesses, Function<void(Task&)> work, std::string_view label = {},
           SourceLine where = SourceLine::here()) const;
  /// Each argument is reads(view), writes(view) or a plain value. A bare View or pointer does not
  /// compile. `also` declares memory that the kernel reaches indirectly.
  template <detail::LaunchArgument... Arguments>
  void launch(const Kernel& kernel, LaunchShape shape, const Arguments&... arguments) const {
    launch({}, kernel, shape, arguments...);
  }
  template <detail::LaunchArgument... Arguments>
  void launch(Accesses also, const Kernel& kernel, LaunchShape shape,
              const Arguments&... arguments) const {
    const std::array<KernelArgument, sizeof...(Arguments)> list{KernelArgument::of(arguments)...};
    launch_with(also.items(), kernel, shape, list);
  }
  /// As launch, for arguments that are known only at run time.
  void launch_with(Accesses also, const Kernel& kernel, LaunchShape shape,
                   std::span<const KernelArgument> arguments) const;
  /// Runs host code once earlier work has finished; later work on the stream waits for it. It may
  /// declare any memory, and may call oarlock.
  void call(Accesses accesses, Function<void()> callback, std::string_view label = {},
            SourceLine where = SourceLine::here()) const;
  /// One operation of this stream, which reads and writes all that the graph's work declared.
  /// Replays of one graph, or of graphs that share memory, never overlap: the library orders them,
  /// as it does any reuse. Throws ErrorCode::invalid_argument, with the label, if a buffer that the
  /// graph names has gone, or if memory that it needs is not committed now.
  ///
  /// `only` promises that the graph's tasks, launches and calls touch less this time, as with the
  /// pages of a cache. It replaces just those of their accesses that its views overlap; oarlock's
  /// own operations keep theirs, and nothing is bound anew. An entry outside what was recorded, or
  /// a write where that only reads, is ErrorCode::invalid_argument.
  ///
  /// On a recording's stream, the graph's work becomes part of the new one, with temporaries of its
  /// own. Replays of the two never overlap, since they share tasks.
  void replay(const Graph& graph, Accesses only = {}, SourceLine where = SourceLine::here()) const;

  [[nodiscard]] Event record(EventOptions options = {}) const;
  /// Later work waits for the event, of any device. The caller does not.
  void wait(const Event& event) const;
  /// Later work waits for all of `other`'s so far. Costs nothing when it already does.
  void wait(const Stream& other) const;
  /// Whether all work so far has ended, well or not.
  [[nodiscard]] bool done() const;
  /// Waits for all work so far, and its events' callbacks. Throws ErrorCode::timeout if the time
  /// runs out first, and ErrorCode::deadlock if it would wait for the task that calls it.
  void synchronize(Timeout timeout = {}) const;
  /// Lets later work run, and forgets the failure of any work enqueued before this call.
  void clear_error() const;

 private:
  friend struct detail::Internal;
  using Handle::Handle;

  template <class Range>
  static std::size_t bytes_of(Range& range) {
    return static_cast<std::size_t>(std::ranges::distance(range)) *
           sizeof(std::ranges::range_value_t<Range>);
  }
  void copy_bytes(View destination, View source, SourceLine where) const;
  void fill_bytes(View destination, const void* pattern, std::size_t bytes, SourceLine where) const;
  void upload_bytes(View destination, const void* source, std::size_t bytes,
                    SourceLine where) const;
  void download_bytes(void* destination, std::size_t bytes, View source, SourceLine where) const;
};

}  // namespace oarlock

template <>
struct std::hash<oarlock::Stream> : oarlock::detail::HandleHash {};
