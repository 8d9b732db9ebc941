#include <sched.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/format.hpp"
#include "base/process.hpp"
#include "base/settings.hpp"
#include "base/sizes.hpp"
#include "base/text.hpp"
#include "base/thread.hpp"
#include "cpu/internal.hpp"
#include "cpu/made_once.hpp"
#include "cpu/pool/crew.hpp"
#include "cpu/pool/runners.hpp"
#include "cpu/pool/scratch.hpp"

namespace oarlock::cpu {
namespace {

std::chrono::nanoseconds spin_of(const ThreadPoolOptions& options) {
  // Long enough to bridge the serial work between an engine's loops, and a few wake-ups' worth.
  constexpr std::chrono::microseconds usual{200};
  const std::chrono::microseconds spin = options.spin.value_or(usual);
  if (spin.count() < 0) {
    base::fail(ErrorCode::invalid_argument, "a thread pool cannot spin for {} us; give 0 or more",
               spin.count());
  }
  return std::min<std::chrono::microseconds>(spin, std::chrono::hours(24));
}

void add_note(Placement& placement, const std::string& note) {
  placement.note += (placement.note.empty() ? "" : "; ") + note;
}

/// Launchers set OMP_NUM_THREADS to share a machine among their ranks. The variable is OpenMP's, so
/// a value that OpenMP would pass over is no error here either.
Placement place_by_default(const Topology& topology, PowerMode mode, int turn) {
  Placement all = place(topology, mode, 0, turn);
  const auto text = base::setting("OMP_NUM_THREADS");
  if (!text) return all;
  // A list has a count for each level of nesting.
  std::string_view first = base::trim(std::string_view(*text).substr(0, text->find(',')));
  if (first.starts_with('+')) first.remove_prefix(1);
  const std::uint64_t most = base::parse_unsigned(first).value_or(0);
  if (most == 0) {
    add_note(all,
             base::format("OMP_NUM_THREADS is {}, which is no count of threads, so it is ignored",
                          base::quoted(*text)));
  }
  if (most == 0 || most >= static_cast<std::uint64_t>(all.threads)) return all;
  Placement fewer = place(topology, mode, static_cast<int>(most), turn);
  add_note(fewer, base::format("OMP_NUM_THREADS allows {} of {} threads", most, all.threads));
  return fewer;
}

/// 0 if threads can be bound to each of `cpus`, else the errno.
int probe_binding(const std::vector<int>& cpus) {
  const CpuMask allowed = CpuMask::of_process();
  if (std::all_of(cpus.begin(), cpus.end(), [&](int id) { return allowed.has(id); })) return 0;
  struct Probe {
    Countdown done;
    int error = 0;
  };
  const auto probe = std::make_shared<Probe>();
  probe->done.reset(1);
  const bool started = base::start_thread("oarlock-probe", [probe, &cpus] {
    for (const int& id : cpus) {
      if (probe->error == 0) probe->error = CpuMask({&id, 1}).bind_this_thread();
    }
    probe->done.lower(1);
  });
  if (!started) return EAGAIN;
  probe->done.wait({});
  return probe->error;
}

Placement without_binding(Placement placement, int error) {
  std::string ids;
  for (const int id : placement.cpus) ids += base::format("{}{}", ids.empty() ? "" : ",", id);
  add_note(placement,
           base::format("cannot bind to CPUs {} ({}), so the threads are unbound", ids,
                        error == EINVAL ? "one is absent, offline or outside this process's cpuset"
                                        : std::generic_category().message(error)));
  placement.mode = PowerMode::no_bind;
  placement.cpus.clear();
  return placement;
}

}  // namespace

/// What the handles of one pool share. It holds no lock, so a fork can never leave one taken.
class Team {
 public:
  explicit Team(ThreadPoolOptions options)
      : spin_(spin_of(options)),
        scratch_(options.scratch),
        scratch_bytes_(options.scratch_bytes),
        follows_host_(!options.topology),
        topology_(options.topology ? std::move(*options.topology) : Topology(Topology::host())) {
    if (topology_.cpus.size() > Share::max_seats) topology_.cpus.resize(Share::max_seats);
    if (topology_.kinds.empty()) topology_.kinds.emplace_back();
    set_mode(options.mode, options.threads);
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  ~Team() {
    for (const Threads* threads = threads_; threads != nullptr;) {
      const Threads* inherited = threads->inherited;
      if (threads->generation == base::fork_generation()) {
        threads->crew->dismiss();
        threads->runners->dismiss();
      }
      delete threads;
      threads = inherited;
    }
    for (const Layout* layout = layouts_; layout != nullptr;) {
      delete std::exchange(layout, layout->older);
    }
    drop_orphaned_scratch();
  }

  static Team& of(const ThreadPool& pool) noexcept { return *pool.team_; }

  [[nodiscard]] const Topology& topology() const noexcept { return topology_; }

  Placement set_mode(PowerMode mode, int threads) {
    const Topology usable = usable_topology();
    Placement placement =
        threads == 0 ? place_by_default(usable, mode, turn_) : place(usable, mode, threads, turn_);
    ++turn_;
    if (const int error = probe_binding(placement.cpus)) {
      placement = without_binding(std::move(placement), error);
    }
    const Layout& layout = layout_of(placement);
    layout.bind_error = 0;
    current_ = &layout;
    return placement;
  }

  [[nodiscard]] bool bound() const noexcept {
    const Layout& layout = *current_;
    return layout.bound() && layout.bind_error == 0;
  }

  const Layout& layout() {
    const Layout* layout = current_;
    const int error = layout->bind_error;
    if (error == 0) return *layout;
    const Layout& unbound = layout_of(without_binding(layout->placement, error));
    current_.compare_exchange_strong(layout, &unbound);
    return unbound;
  }

  /// Calls `body` on a thread that cannot leave the layout's cores: the caller, if it is one.
  template <class Body>
  void on_cores(const Layout& layout, Body&& body) {
    if (!layout.confining || CpuMask::of_this_thread().within(layout.cpus)) return body();
    Function<void()> erased = [&body, mode = base::FloatMode::current()] {
      mode.adopt();
      body();
    };
    threads().runners->run(layout, erased);
  }

  void run_loop(Job job) {
    if (const Frame* frame = Frame::innermost(); frame != nullptr && frame->layout.team == this) {
      return run_in_seat(job, *frame);
    }
    const Layout& chosen = layout();
    on_cores(chosen, [&] {
      const int seat = seat_of_this_core(chosen);
      run_in_seat(job, Frame(chosen, seat, seat));
    });
  }

 private:
  /// A forked child has none of its parent's threads, and makes its own.
  struct Threads {
    std::uint32_t generation;
    const Threads* inherited;
    std::shared_ptr<Crew> crew;
    std::shared_ptr<Runners> runners;
  };

  static int seat_of_this_core(const Layout& layout) {
    if (!layout.bound()) return 0;
    const std::vector<int>& cpus = layout.placement.cpus;
    const auto found = std::find(cpus.begin(), cpus.end(), ::sched_getcpu());
    return found == cpus.end() ? 0 : static_cast<int>(found - cpus.begin());
  }

  void run_in_seat(Job job, const Frame& caller) {
    if (job.count <= job.step || caller.layout.placement.threads == 1) {
      return job.call(job.body, 0, job.count);
    }
    const auto units = [&] { return (job.count - 1) / job.step + 1; };
    if (units() > Share::max_units) job.step *= units() / Share::max_units + 1;
    job.layout = &caller.layout;
    threads().crew->run(job, static_cast<std::uint32_t>(units()), caller);
  }

  const Threads& threads() {
    const Threads* threads = threads_;
    if (threads != nullptr && threads->generation == base::fork_generation()) return *threads;
    const int seats = std::max(static_cast<int>(topology_.cpus.size()), 1);
    const auto* fresh =
        new Threads{base::fork_generation(), threads, std::make_shared<Crew>(seats, spin_),
                    std::make_shared<Runners>(spin_)};
    if (threads_.compare_exchange_strong(threads, fresh)) return *fresh;
    delete fresh;
    return *threads;
  }

  /// Cores go offline, and cpusets and masks change, while a process runs.
  [[nodiscard]] Topology usable_topology() const {
    Topology topology = topology_;
    if (const CpuMask mask = CpuMask::of_process(); follows_host_ && !mask.empty()) {
      for (Cpu& cpu : topology.cpus) cpu.online = cpu.allowed = mask.has(cpu.id);
    }
    return topology;
  }

  [[nodiscard]] std::size_t scratch_bytes_for(const Caches& caches) const {
    if (scratch_ == ScratchSize::absolute) return scratch_bytes_;
    if (scratch_ == ScratchSize::last_level_cache && caches.l3 != 0) return caches.l3;
    return caches.l2 != 0 ? caches.l2 : 512 * base::kib;
  }

  /// Layouts are kept and reused, so a pool that rotates for ever holds one for each core.
  const Layout& layout_of(const Placement& placement) {
    for (const Layout* layout = layouts_; layout != nullptr; layout = layout->older) {
      if (layout->placement == placement) return *layout;
    }
    const CpuMask cpus(placement.cpus);
    const std::vector<Cpu>& all = Topology::host().cpus;
    const bool everywhere =
        std::all_of(all.begin(), all.end(), [&](const Cpu& cpu) { return cpus.has(cpu.id); });
    auto* layout = new Layout{.team = this,
                              .placement = placement,
                              .cpus = cpus,
                              .confining = !placement.cpus.empty() && !everywhere,
                              .scratch_bytes = scratch_bytes_for(placement.caches)};
    while (!layouts_.compare_exchange_weak(layout->older, layout)) {
    }
    return *layout;
  }

  const std::chrono::nanoseconds spin_;
  const ScratchSize scratch_;
  const std::size_t scratch_bytes_;
  const bool follows_host_;
  Topology topology_;
  std::atomic<int> turn_{0};
  std::atomic<const Layout*> layouts_{nullptr};
  std::atomic<const Layout*> current_{nullptr};
  std::atomic<const Threads*> threads_{nullptr};
};

ThreadPool::ThreadPool(ThreadPoolOptions options)
    : team_(std::make_shared<Team>(std::move(options))) {}

Placement ThreadPool::placement() const { return team_->layout().placement; }

Placement ThreadPool::set_mode(PowerMode mode, int threads) const {
  return team_->set_mode(mode, threads);
}

void ThreadPool::run_loop(std::size_t count, std::size_t grain, const void* body,
                          void (*call)(const void*, std::size_t, std::size_t)) const {
  if (count != 0) team_->run_loop({call, body, count, std::max<std::size_t>(grain, 1)});
}

int ThreadPool::worker_index() const {
  for (const Frame* frame = Frame::innermost(); frame != nullptr; frame = frame->outer) {
    if (frame->layout.team == team_.get()) return frame->seat;
  }
  return 0;
}

const Kind& ThreadPool::current_kind() const {
  const std::vector<Kind>& kinds = team_->topology().kinds;
  const int id = ::sched_getcpu();
  for (const Kind& kind : kinds) {
    if (std::find(kind.cpus.begin(), kind.cpus.end(), id) != kind.cpus.end()) return kind;
  }
  return kinds.front();
}

std::span<std::byte> ThreadPool::scratch(std::size_t at_least) const {
  return thread_scratch(team_, std::max(team_->layout().scratch_bytes, at_least));
}

const ThreadPool& shared_pool() {
  return made_once<ThreadPool>([] { return ThreadPool(); });
}

bool is_bound(const ThreadPool& pool) noexcept { return Team::of(pool).bound(); }

void run_on_cores(const ThreadPool& pool, Function<void()>& body) {
  Team& team = Team::of(pool);
  team.on_cores(team.layout(), body);
}

}  // namespace oarlock::cpu
