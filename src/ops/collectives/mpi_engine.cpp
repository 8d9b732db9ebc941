#include "ops/collectives/mpi_engine.hpp"

#include <oarlock/interrupt.hpp>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>

#include "base/sizes.hpp"

namespace oarlock::detail::collectives {
namespace {

static_assert(sizeof(Call) <= MpiEngine::header_bytes);

// Between hosts a round should stay in the cache. A device's copies have a larger fixed cost.
std::uint64_t piece_size(int ranks, bool all_on_host) {
  const std::uint64_t largest = all_on_host ? 128 * base::kib : base::mib;
  return std::clamp(base::round_down(4 * largest / ranks, 4 * base::kib), 16 * base::kib, largest);
}

class MpiCommand final : public Collective<MpiEngine> {
 public:
  // It blocks for other processes, which a seeded device's scheduler allows only of user code.
  MpiCommand(MpiEngine& engine, const Request& request, bool seeded)
      : Collective(engine, request, seeded ? Role::user_code : Role::work) {}

  // Ranks in step finish a small collective sooner than a worker could wake.
  Step issue(Work& work) const override {
    if (!request_.involves_all() || !engine_->session->device.host_memory || !work.drained() ||
        work.stream.seeded() || bytes > 256 * base::kib) {
      return Step::needs_host;
    }
    MpiRounds rounds(*engine_, request_);
    if (!rounds.is_short()) return Step::needs_host;
    if (skip(work)) return Step::finished;
    try {
      rounds.start(work);
      work.run.stage = started;
      const base::Deadline brief(std::chrono::microseconds(50));
      while (!rounds.poll()) {
        if (brief.passed()) return Step::needs_host;
      }
      rounds.finish(work);
    } catch (...) {
      engine_->fail_operation();
    }
    return Step::finished;
  }

  void run(Work& work) const override {
    if (work.run.stage != started && skip(work)) return;
    try {
      if (!request_.involves_all()) return run_pairwise(*engine_, request_, work);
      MpiRounds rounds(*engine_, request_);
      if (work.run.stage != started) rounds.start(work);
      rounds.finish(work);
    } catch (...) {
      engine_->fail_operation();
    }
  }

 private:
  static constexpr int started = 1;
};

}  // namespace

void stage_for_peer(Work& work, Location slot, Location source, std::uint64_t bytes) {
  std::uint64_t streamed = 0;
#ifdef __SSE2__
  // The peer's cache holds the slot from an earlier round. Ordinary stores would fetch each line
  // back from there, which costs more than the rest of the copy.
  if (source.on_host() && bytes >= 8 * base::kib &&
      reinterpret_cast<std::uintptr_t>(slot.address()) % sizeof(__m128i) == 0) {
    auto* const to = reinterpret_cast<__m128i*>(slot.address());
    const auto* const from = reinterpret_cast<const __m128i*>(source.address());
    const std::uint64_t count = bytes / sizeof(__m128i);
    for (std::uint64_t at = 0; at < count; ++at)
      _mm_stream_si128(to + at, _mm_loadu_si128(from + at));
    _mm_sfence();
    streamed = count * sizeof(__m128i);
  }
#endif
  copy_now(work, slot + streamed, source + streamed, bytes - streamed);
}

/// Pinned where the vendor can. It is outside the pools, because it may have to outlive them.
struct MpiEngine::Staging {
  Staging(Session& session, std::size_t bytes) : bytes(bytes) {
    auto pinned = driver::sized<OarlockAllocation>();
    try {
      if (session.device.has(Feature::pinned_memory) && !session.device.host_memory &&
          session.driver.try_call(&OarlockBackend::allocate_host, bytes, &pinned)) {
        region = {&session, pinned.handle, pinned.address, pinned.native};
        return;
      }
    } catch (const Error& error) {  // pinning only makes it faster
      if (error.code() != ErrorCode::out_of_memory) throw;
    }
    constexpr std::size_t line = 64;
    ordinary.reset(new std::byte[bytes + line]);
    region.address =
        ordinary.get() + (line - reinterpret_cast<std::uintptr_t>(ordinary.get()) % line);
  }

  const std::size_t bytes;
  Region region;
  std::unique_ptr<std::byte[]> ordinary;
  bool kept_for_mpi = false;
};

MpiEngine::MpiEngine(Session& session, std::unique_ptr<MpiLink> peers, Timeout timeout,
                     bool all_on_host)
    : Engine(session, peers->rank(), peers->size(), timeout),
      link(std::move(peers)),
      piece_bytes(piece_size(size, all_on_host)),
      offers(size),
      messages_(index(outgoing, 0, size) + 2 * static_cast<std::size_t>(size)),
      staging_(std::make_shared<Staging>(
          session, index(outgoing, 0, size) * (header_bytes + piece_bytes))) {}

MpiEngine::~MpiEngine() {
  if (staging_->ordinary || staging_->kept_for_mpi) return;
  session->reaper.add({}, [owner = session.get(), staging = staging_] {
    owner->driver.call_if_possible(&OarlockBackend::deallocate_host, staging->region.handle,
                                   staging->bytes);
  });
}

MpiEngine::Slot MpiEngine::slot(Use use, std::uint64_t round, int peer) const {
  return {
      {&staging_->region, index(use, round, peer) * (header_bytes + piece_bytes) + header_bytes}};
}

order::Tick MpiEngine::enqueue(LiveStream& stream, const Request& request, Claims& claims) {
  return stream.enqueue(one_shot<MpiCommand>(*this, request, stream.seeded()), &claims);
}

void MpiEngine::await_if_needed(LiveStream& stream, order::Tick tick) {
  if (link->thread_safe() || inside_task()) return;
  // The program's next MPI call must not run beside ours.
  constexpr auto issued = Goal::Stage::issued;
  try {
    stream.wait_if_possible({.tick = tick, .stage = issued, .interruptible = true});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::interrupted) throw;
    link->abort(interruption(rank));
    const InterruptGuard uninterrupted(nullptr);
    stream.wait_if_possible({tick, issued});
    throw;
  }
}

void MpiEngine::fail_operation() {
  link->abort(failure_of(rank));
  if (!link->abandon(messages_) && !std::exchange(staging_->kept_for_mpi, true)) {
    keep_for_mpi(staging_);
    if (!staging_->ordinary) keep_for_mpi(session->device.if_open());  // a reset would unpin it
  }
  throw_aborted(*link->check_peers());
}

void MpiEngine::disagree(const Call& mine, int peer, const Call& theirs) {
  const Error cause = disagreement(rank, mine, peer, theirs);
  link->abort(cause);
  throw Error(cause);
}

}  // namespace oarlock::detail::collectives
