// What PyTorch's own allocator for CUDA could do with freed memory.
//
// It gives a freed block straight to a later allocation for the same stream, and waits only for the
// streams that record_stream has named. oarlock's pool waits for every use, so here the mistake is
// harmless, and the checker has nothing to see. This model finds it: a new tensor inherits the uses
// of the tensors that could have been in its place, and whatever writes it must come after those.
//
// Hold the lock for all of it.
#pragma once

#include <map>

#include "reports.hpp"

namespace oarlock::pytorch {

/// A use of a tensor that has since been freed.
struct Remnant {
  Use use;
  SourceLine freed_at;
  bool reported = false;
};
using Remnants = std::vector<std::shared_ptr<Remnant>>;

/// One allocation's part in the model.
struct Tenancy {
  const Queue* home = nullptr;   ///< The stream that it was allocated for.
  std::vector<Use> last_uses{};  ///< One for each stream.
  std::vector<const Queue*> recorded{};
  Remnants inherited{};

  void note(const Use& use) {
    std::erase_if(inherited, [&](const std::shared_ptr<Remnant>& old) {
      if (old->reported || old->use.awaited()) return true;
      if (!use.write || old->use.precedes(*use.queue)) return false;
      reports.add_reuse(old->use, old->freed_at, *home, use);
      return old->reported = true;
    });
    for (Use& last : last_uses) {
      if (last.queue == use.queue) return void(last = use);
    }
    last_uses.push_back(use);
  }

  void record(const Queue& queue) {
    if (&queue == home || std::count(recorded.begin(), recorded.end(), &queue) != 0) return;
    recorded.push_back(&queue);
  }

  /// Whether the allocator would wait for the use, if the tensor were freed now.
  [[nodiscard]] bool is_protected(const Use& use) const {
    return use.awaited() || std::any_of(recorded.begin(), recorded.end(),
                                        [&](const Queue* queue) { return use.precedes(*queue); });
  }
  [[nodiscard]] bool is_in_use_elsewhere() const {
    return std::any_of(last_uses.begin(), last_uses.end(),
                       [&](const Use& use) { return use.queue != home && !is_protected(use); });
  }
};

class ReuseModel {
 public:
  Tenancy allocate(const Queue& home, std::size_t bytes) {
    Cache& cache = cache_for(home, bytes);
    Tenancy tenancy{&home};
    // Blocks are split and merged, so any of the pool's may serve, unless no segment is so large.
    if (bytes <= cache.largest_segment) {
      for (const auto& [queue, remnant] : cache.of_other_streams) {
        if (!remnant->reported && !remnant->use.awaited()) tenancy.inherited.push_back(remnant);
      }
    }
    cache.largest_segment = std::max(cache.largest_segment, bytes);
    if (const auto fit = cache.of_own_stream.find(bytes); fit != cache.of_own_stream.end()) {
      if (!fit->second->use.awaited()) tenancy.inherited.push_back(fit->second);
      cache.of_own_stream.erase(fit);
    }
    return tenancy;
  }

  void free(const Tenancy& tenancy, std::size_t bytes, SourceLine where) {
    Cache& cache = cache_for(*tenancy.home, bytes);
    for (const Use& use : tenancy.last_uses) {
      if (tenancy.is_protected(use)) continue;
      auto remnant = std::make_shared<Remnant>(Remnant{use, where});
      if (use.queue == tenancy.home) {
        if (cache.of_own_stream.size() >= most_remnants) cache.of_own_stream.clear();
        cache.of_own_stream.emplace_hint(cache.of_own_stream.lower_bound(bytes), bytes,
                                         std::move(remnant));
      } else if (auto& latest = cache.of_other_streams[use.queue];
                 !latest || latest->reported || latest->use.tick < use.tick) {
        latest = std::move(remnant);
      }
    }
  }

  /// empty_cache gives freed blocks back to the driver, which waits for their work.
  void empty() { caches_.clear(); }

 private:
  static constexpr std::size_t largest_small_block = 1 << 20, least_large_segment = 20 << 20;
  static constexpr std::size_t most_remnants = 4096;

  /// A stream's pool of small blocks, or of large ones.
  struct Cache {
    /// The latest for each stream: what comes after that comes after its others.
    std::map<const Queue*, std::shared_ptr<Remnant>> of_other_streams;
    /// These matter only if another stream writes the new tensor. Nearly every stream has some, so
    /// only a block of the very size counts, which is what the allocator takes first.
    std::multimap<std::size_t, std::shared_ptr<Remnant>> of_own_stream;
    std::size_t largest_segment = least_large_segment;
  };

  Cache& cache_for(const Queue& home, std::size_t bytes) {
    return caches_[{&home, bytes <= largest_small_block}];
  }

  std::map<std::pair<const Queue*, bool>, Cache> caches_;
};

inline ReuseModel& reuse_model = *new ReuseModel;

}  // namespace oarlock::pytorch
