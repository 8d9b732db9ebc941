#pragma once

#include <cstddef>
#include <cstdint>

#include "base/sizes.hpp"

namespace oarlock::backend::cpu {

/// One thread's memory for one part of a product. Only what is touched costs anything. Spare ones
/// are kept by processor, whose cache may still hold them.
class Scratch {
 public:
  static constexpr std::int64_t panel_bytes = 256 * base::kib, rows_bytes = 1152 * base::kib,
                                sums_bytes = 2 * base::mib, large_bytes = 4 * base::mib;
  static constexpr std::int64_t bytes = panel_bytes + rows_bytes + sums_bytes + 3 * large_bytes;

  /// Throws std::bad_alloc.
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] std::byte* panel() const { return start_; }
  [[nodiscard]] std::byte* rows() const { return panel() + panel_bytes; }
  [[nodiscard]] std::byte* sums() const { return rows() + rows_bytes; }
  /// These three have `large_bytes` each.
  [[nodiscard]] std::byte* totals() const { return sums() + sums_bytes; }
  [[nodiscard]] std::byte* copy_of_a() const { return totals() + large_bytes; }
  [[nodiscard]] std::byte* copy_of_b() const { return copy_of_a() + large_bytes; }

 private:
  std::byte* start_;
};

}  // namespace oarlock::backend::cpu
