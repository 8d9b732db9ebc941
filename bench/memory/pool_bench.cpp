// A free and an allocation from a pool that has already grown, beside tcmalloc, which has no
// streams to order. Neither side touches the memory.
#include <gperftools/malloc_extension.h>
#include <gperftools/tcmalloc.h>

#include <cmath>
#include <future>
#include <random>
#include <thread>

#include "raw_api.hpp"

namespace {

using namespace oarlock;

constexpr int steps = 1 << 14;

struct Move {
  std::uint32_t slot, bytes;
};

/// Replaces live blocks at random. The moves are many, so that no branch predictor learns them.
class Churn {
 public:
  Churn(std::size_t live, double least_bytes, double most_bytes) : live_(live), moves_(64 * steps) {
    std::mt19937_64 random(live);
    std::uniform_real_distribution<> exponent(std::log2(least_bytes), std::log2(most_bytes));
    for (Move& move : moves_) {
      move = {static_cast<std::uint32_t>(random() % live),
              static_cast<std::uint32_t>(std::exp2(exponent(random)))};
    }
  }

  /// Fills every slot, runs all moves once, and returns a function that does the next `steps`.
  template <class Block, class Replace>
  std::function<void()> runner(Replace replace) const {
    auto run = [this, replace, next = std::size_t{0},
                blocks = std::make_shared<std::vector<Block>>(live_)](bool fill = false) mutable {
      for (std::size_t slot = 0; fill && slot < live_; ++slot) {
        replace((*blocks)[slot], moves_[slot].bytes);
      }
      Block* const slots = blocks->data();
      for (const Move move : std::span(moves_).subspan(next, steps)) {
        replace(slots[move.slot], move.bytes);
      }
      next = (next + steps) % moves_.size();
    };
    for (std::size_t round = 0; round < moves_.size() / steps; ++round) run(round == 0);
    return run;
  }

  std::function<void()> on(const Stream& stream) const {
    return runner<Buffer>([stream](Buffer& buffer, std::size_t bytes) {
      buffer = {};
      buffer = stream.allocate(bytes);
    });
  }

  std::function<void()> on_tcmalloc() const {
    using Pointer = std::unique_ptr<void, decltype([](void* block) { tc_free(block); })>;
    return runner<Pointer>([](Pointer& block, std::size_t bytes) {
      block.reset();
      block.reset(tc_malloc(bytes));
      if (block == nullptr) throw std::bad_alloc();
    });
  }

 private:
  std::size_t live_;
  std::vector<Move> moves_;
};

Device roomy_device(bool virtual_memory = true) {
  sim::DeviceOptions options{.memory_bytes = std::uint64_t{1} << 40};
  if (!virtual_memory) options.without = {Feature::virtual_memory};
  return sim::add_device(options);
}

bench::Pairing compare(const char* work, const Churn& churn, const Stream& stream,
                       const Churn* for_peer = nullptr) {
  const Churn& theirs = for_peer != nullptr ? *for_peer : churn;
  const bench::Pairing pairing = bench::pair_up(101, churn.on(stream), theirs.on_tcmalloc());
  std::printf("%-46s %7.1f ns %7.1f ns %6.2f\n", work, pairing.ours / steps * 1e9,
              pairing.raw / steps * 1e9, pairing.ratio);
  std::fflush(stdout);
  return pairing;
}

void judge(const char* claim, double value, double target) {
  std::printf("%-60s %5.2f, target <= %.2f: %s\n", claim, value, target,
              value <= target ? "met" : "MISSED");
}

void on_two_threads(const std::function<void()>& first, const std::function<void()>& second) {
  std::thread other(second);
  first();
  other.join();
}

}  // namespace

int main() {
  constexpr double least = 256, most = 16 << 20;
  // Otherwise tcmalloc spends part of its time returning pages to the system.
  MallocExtension::instance()->SetMemoryReleaseRate(0);
  std::printf("%-46s %10s %10s %6s\n", "free and allocate", "oarlock", "tcmalloc", "ratio");

  const Churn mix(512, least, most);
  const auto few = compare("512 live, 256 B to 16 MiB", mix, Stream(roomy_device()));
  const auto segments = compare("  without virtual memory", mix, Stream(roomy_device(false)));
  const Stream behind(roomy_device());
  std::promise<void> resume;
  behind.call({}, [held = resume.get_future()] { held.wait(); });
  const auto pending = compare("  with every free still pending", mix, behind);
  resume.set_value();
  const auto same = compare("1 MiB again and again (tcmalloc: 512 live)",
                            Churn(1, 1 << 20, 1 << 20), Stream(roomy_device()), &mix);
  const auto many =
      compare("100,000 live, 256 B to 16 MiB", Churn(100'000, least, most), Stream(roomy_device()));

  const Device shared = roomy_device();
  const auto many_times = [](std::function<void()> run) {
    return [run = std::move(run)] {
      for (int i = 0; i < 16; ++i) run();
    };
  };
  const std::function<void()> first = many_times(mix.on(Stream(shared)));
  const std::function<void()> second = many_times(mix.on(Stream(shared)));
  const std::function<void()> apart = many_times(mix.on(Stream(roomy_device())));
  const auto threads = bench::pair_up(
      21, [&] { on_two_threads(first, second); }, [&] { on_two_threads(first, apart); });
  std::printf("two threads on one pool take %.2f of the time that they take on a pool each\n\n",
              threads.ratio);

  judge("512 live, worst of the three, over tcmalloc",
        std::max({few.ratio, segments.ratio, pending.ratio}), 0.85);
  judge("the same size, over tcmalloc with 512 live", same.ratio, 0.5);
  judge("growth from 512 to 100,000 live, over tcmalloc's growth", many.ratio / few.ratio, 1);
}
