#pragma once

#include <algorithm>

#include "options.hpp"

namespace llama {

/// Shares out the device's memory, and refuses a budget that the longest request does not fit in.
class Budget {
 public:
  Budget(oarlock::Device device, const Options& options, const Plan& plan, int least_pages)
      : device_(device),
        page_bytes_(plan.layout.page_bytes()),
        library_bytes_(rounded(plan.library_bytes)),
        least_pages_(least_pages),
        limit_(options.memory) {
    require(options.cache_pages >= least_pages,
            "the longest request needs " + std::to_string(least_pages) +
                " pages, but --cache-pages is " + std::to_string(options.cache_pages));
    device.set_memory_limit(limit_);
    check(rounded(plan.weight_bytes) + rounded(plan.activation_bytes) + library_bytes_);
  }

  /// With `others` bytes of the device in use for all but the cache.
  void check(std::uint64_t others) const {
    const oarlock::MemoryInfo memory = device_.memory();
    const std::uint64_t has = memory.reserved_bytes + memory.available_bytes;
    const std::uint64_t cache = rounded(least_pages_ * page_bytes_), needs = others + cache;
    if (needs <= has) return;
    throw BadInput("the model needs " + format_bytes(others) + " and the longest request's cache " +
                   format_bytes(cache) + ", but " + std::string(device_.id()) +
                   " has a budget of " + format_bytes(has) + "; " +
                   (limit_ && *limit_ < needs
                        ? "give --memory " + std::to_string((needs + 0xfffff) >> 20) + "MiB or more"
                        : "ask for fewer --tokens, or use a smaller model"));
  }

  /// The most pages that there is room for now.
  [[nodiscard]] int pages() const {
    const oarlock::MemoryInfo memory = device_.memory();
    check(memory.reserved_bytes + library_bytes_);
    std::uint64_t room = (memory.available_bytes - library_bytes_) / unit_ * unit_;
    if (memory.page_bytes == 0) room = std::min(room, memory.max_allocation_bytes);
    return static_cast<int>(std::min<std::uint64_t>(room / page_bytes_, INT32_MAX));
  }

 private:
  [[nodiscard]] std::uint64_t rounded(std::uint64_t bytes) const {
    return (bytes + unit_ - 1) / unit_ * unit_;
  }

  oarlock::Device device_;
  std::uint64_t unit_ = std::max<std::uint64_t>(device_.memory().page_bytes, 2 << 20);
  std::size_t page_bytes_;
  std::uint64_t library_bytes_;
  int least_pages_;
  std::optional<std::uint64_t> limit_;
};

}  // namespace llama
