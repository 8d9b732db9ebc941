#pragma once

#include <chrono>
#include <cstdio>

#include "server.hpp"

namespace llama {

/// Measurements, on standard error.
class Report {
 public:
  Report(oarlock::Device device, const Cache& cache) : device_(device), cache_(cache) {}

  /// A step that gives any request its first token counts as reading prompts.
  void count(const Server::Step& step) {
    const Clock::time_point now = Clock::now();
    Phase& phase = step.prompt_tokens != 0 ? reading_ : decoding_;
    phase.tokens += step.prompt_tokens != 0 ? step.prompt_tokens : step.tokens;
    phase.seconds += std::chrono::duration<double>(now - std::exchange(last_, now)).count();
    steps_ += step.tokens != 0 ? 1 : 0;
    steps_beside_swaps_ += step.beside_a_swap ? 1 : 0;
  }

  void finish(const Plan& plan, int pages_swapped_out) const {
    for (const Phase& phase : {reading_, decoding_}) {
      if (phase.tokens == 0) continue;
      std::fprintf(stderr, "%s: %ld tokens at %.1f a second\n", phase.name, phase.tokens,
                   phase.tokens / phase.seconds);
    }
    std::fprintf(stderr, "weights: %s; cache: %s at the peak, in %d of %d pages\n",
                 format_bytes(plan.weight_bytes).c_str(),
                 format_bytes(cache_.peak_pages() * plan.layout.page_bytes()).c_str(),
                 cache_.peak_pages(), cache_.capacity());
    std::fprintf(stderr, "swapped out: %d pages; %ld of %ld decode steps ran beside a swap\n",
                 pages_swapped_out, steps_beside_swaps_, steps_);
    std::fprintf(stderr, "driver allocations after warm-up: %lu for the cache, and %lu others\n",
                 static_cast<unsigned long>(cache_.pool().stats().driver_allocations) - warm_cache_,
                 other_allocations() - warm_others_);
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Phase {
    const char* name;
    long tokens = 0;
    double seconds = 0;
  };

  [[nodiscard]] unsigned long other_allocations() const {
    unsigned long count = 0;
    for (const oarlock::Pool& pool : device_.pools()) {
      if (pool != cache_.pool()) count += pool.stats().driver_allocations;
    }
    return count;
  }

  oarlock::Device device_;
  const Cache& cache_;
  unsigned long warm_cache_ = cache_.pool().stats().driver_allocations,
                warm_others_ = other_allocations();
  Phase reading_{"reading prompts"}, decoding_{"decoding"};
  long steps_ = 0, steps_beside_swaps_ = 0;
  Clock::time_point last_ = Clock::now();
};

}  // namespace llama
