#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <oarlock/error.hpp>

namespace oarlock::cpu {

/// Bytes in one instance of each cache; 0 where the level is absent or unknown.
struct Caches {
  std::uint64_t l1d = 0, l2 = 0, l3 = 0;
  std::uint64_t l1i = 0;
  bool operator==(const Caches&) const = default;
};

/// One logical processor. `id` and `numa_node` are the operating system's numbers. The other
/// numbers count from 0 across the whole machine, and are empty where the system does not say.
struct Cpu {
  int id = 0;
  std::optional<int> core{}, cluster{}, package{}, numa_node{};
  bool online = true;
  bool allowed = true;  ///< Online, and inside the process's affinity mask and cpuset.
  std::optional<int> l2_domain{}, l3_domain{};  ///< Equal for processors that share the cache.
  /// Its own top clock, and the kernel's rating of its speed. They may differ within a kind.
  std::optional<std::uint64_t> max_khz{}, capacity{};
  bool operator==(const Cpu&) const = default;
};

/// Processors of one design and top speed.
struct Kind {
  std::vector<int> cpus{};  ///< Ascending ids, offline ones included.
  std::string uarch{};      ///< "cortex-a76", "zen3"; empty when unknown.
  std::optional<std::uint64_t> min_khz{}, max_khz{};
  Caches caches{};  ///< As the system states them, else typical for the design.
  std::vector<std::string> features{};
  bool operator==(const Kind&) const = default;
};

struct OARLOCK_API Topology {
  /// This machine, as it was at the first call. It has at least one processor and one kind,
  /// whatever is missing or garbled in /proc and /sys.
  [[nodiscard]] static const Topology& host();
  /// Reads a machine from a folder that holds its proc/ and sys/; "/" reads this machine afresh.
  /// Throws ErrorCode::invalid_argument if the folder holds neither.
  [[nodiscard]] static Topology read(const std::filesystem::path& root);

  std::string name{};
  std::vector<Cpu> cpus{};              ///< By ascending id, offline ones included.
  std::vector<Kind> kinds{};            ///< Fastest first.
  std::vector<std::string> features{};  ///< Those of every core: "dotprod", "fp16", "avx2".
  std::vector<std::string> quirks{};    ///< Known faults of this chip that a kernel should avoid.
  std::optional<double> quota{};        ///< The cgroup's limit, in processors.
  std::uint64_t memory_bytes = 0;       ///< Within the cgroup's limit; 0 when unknown.
  std::string architecture{};           ///< "x86_64", "arm64", "arm"; empty when unknown.

  /// Whether `features` holds `feature`, in any letter case.
  [[nodiscard]] bool has(std::string_view feature) const;

  /// Each counts those that have an online processor.
  [[nodiscard]] int core_count() const;
  [[nodiscard]] int package_count() const;
  [[nodiscard]] int numa_node_count() const;

  bool operator==(const Topology&) const = default;
};

enum class PowerMode : int {
  no_bind,      ///< The system's scheduler places the threads.
  high,         ///< Every kind but the slowest, fastest first; all cores if there is one kind.
  low,          ///< The slowest kind.
  full,         ///< Every kind, fastest first.
  rotate_high,  ///< As `high`, starting one core further on at each turn.
  rotate_low,   ///< As `low`, starting one core further on at each turn.
};

/// The enumerator's own name: "rotate_high".
[[nodiscard]] OARLOCK_API std::string_view to_string(PowerMode mode) noexcept;
/// Reads a name in any letter case, with '-' or '_'. Throws ErrorCode::invalid_argument.
[[nodiscard]] OARLOCK_API PowerMode parse_power_mode(std::string_view text);

struct Placement {
  PowerMode mode = PowerMode::no_bind;  ///< The one in effect.
  int threads = 1;
  std::vector<int> cpus{};  ///< One per thread; empty when unbound.
  std::string note{};       ///< Why this differs from the request, if it does.
  Caches caches{};          ///< The smallest among the chosen cores.
  bool operator==(const Placement&) const = default;
};

/// Chooses among the online, allowed processors: whole cores before their SMT siblings, and the
/// fastest first. A pure function. `threads` 0 takes what the mode and the quota allow; any other
/// number is cut to the processors of the mode. `turn` drives rotation. Throws
/// ErrorCode::invalid_argument if `threads` is negative.
[[nodiscard]] OARLOCK_API Placement place(const Topology& topology, PowerMode mode, int threads = 0,
                                          int turn = 0);

/// What ThreadPool::scratch holds by default. A cache of unknown size counts as 512 KiB.
enum class ScratchSize : int { last_level_cache, l2_cache, absolute };

struct ThreadPoolOptions {
  PowerMode mode = PowerMode::no_bind;
  /// How many work on a loop; see place(). 0 also keeps to OMP_NUM_THREADS.
  int threads = 0;
  std::optional<std::chrono::microseconds> spin{};  ///< How long an idle worker polls, then sleeps.
  ScratchSize scratch = ScratchSize::last_level_cache;
  std::size_t scratch_bytes = 0;       ///< With ScratchSize::absolute.
  std::optional<Topology> topology{};  ///< Overrides what was detected.
};

class Team;

/// Threads for parallel loops: a cheap handle, safe to use from any thread and in a forked child.
///
/// In a bound mode every part of a loop runs on the chosen cores. The pool pins its own threads
/// and never changes the caller's affinity. Threads start with the first loop that needs them,
/// and end after the last handle is dropped.
class OARLOCK_API ThreadPool {
 public:
  /// Throws ErrorCode::invalid_argument for a negative `threads` or `spin`.
  explicit ThreadPool(ThreadPoolOptions options = {});
  // Moving copies, so no handle is ever empty.
  ThreadPool(const ThreadPool&) = default;
  ThreadPool& operator=(const ThreadPool&) = default;

  /// If the system refuses to bind to the chosen cores, the mode is `no_bind` and the note says so.
  [[nodiscard]] Placement placement() const;
  /// Takes effect from the next loop. Each call is the next turn of a rotating mode.
  Placement set_mode(PowerMode mode, int threads = 0) const;

  /// Calls body(begin, end) on disjoint ranges that cover [0, count), and returns when all have
  /// ended. Each range starts at a multiple of `grain`. After an exception, ranges that have not
  /// started may be skipped, and the first exception is rethrown.
  ///
  /// May be nested, and called from many threads. Ranges may run one after another, so one must
  /// not wait for another. Every thread works in the caller's floating-point mode: its rounding,
  /// flushing to zero, and traps.
  template <class Body>
  void parallel_for(std::size_t count, Body&& body, std::size_t grain = 1) const {
    using Stored = std::remove_reference_t<Body>;
    if constexpr (std::is_function_v<Stored>) {
      parallel_for(count, &body, grain);
    } else {
      run_loop(count, grain, std::addressof(body),
               [](const void* erased, std::size_t begin, std::size_t end) {
                 (*static_cast<Stored*>(const_cast<void*>(erased)))(begin, end);
               });
    }
  }

  /// Inside a body: a number below placement().threads that no concurrent part of the same loop
  /// has. Elsewhere 0.
  [[nodiscard]] int worker_index() const;
  /// The kind of the core that the calling thread is on. It lives as long as the pool.
  [[nodiscard]] const Kind& current_kind() const;
  /// The calling thread's scratch memory: the configured size, or `at_least` if that is more.
  /// It is aligned to a page, and its contents are unspecified. Growing it leaves earlier spans
  /// valid until the outermost loop ends. Throws ErrorCode::out_of_memory.
  std::span<std::byte> scratch(std::size_t at_least = 0) const;

  bool operator==(const ThreadPool& other) const noexcept { return team_ == other.team_; }
  bool operator<(const ThreadPool& other) const noexcept { return team_.owner_before(other.team_); }

 private:
  friend class Team;
  friend struct std::hash<ThreadPool>;

  void run_loop(std::size_t count, std::size_t grain, const void* body,
                void (*call)(const void* body, std::size_t begin, std::size_t end)) const;

  std::shared_ptr<Team> team_;
};

}  // namespace oarlock::cpu

template <>
struct std::hash<oarlock::cpu::ThreadPool> {
  std::size_t operator()(const oarlock::cpu::ThreadPool& pool) const noexcept {
    return std::hash<const void*>{}(pool.team_.get());
  }
};
