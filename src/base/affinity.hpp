#pragma once

#include <array>
#include <climits>
#include <span>
#include <vector>

namespace oarlock::base {

/// Linux numbers its processors below this.
inline constexpr int cpu_id_limit = 8192;

/// An affinity mask. Unlike cpu_set_t it holds every id, on Android too.
class CpuMask {
 public:
  CpuMask() = default;
  /// Ids that Linux cannot have are left out.
  explicit CpuMask(std::span<const int> ids) noexcept;

  /// Each is empty if the system will not say.
  static CpuMask of_this_thread() noexcept;
  /// The main thread's mask; or, if OpenMP has pinned that thread, all of OpenMP's places.
  static CpuMask of_process() noexcept;

  /// Returns 0, or the errno.
  [[nodiscard]] int bind_this_thread() const noexcept;

  [[nodiscard]] bool has(int id) const noexcept;
  [[nodiscard]] bool empty() const noexcept { return words_ == Words{}; }
  /// False for an empty mask.
  [[nodiscard]] bool within(const CpuMask& other) const noexcept;
  [[nodiscard]] std::vector<int> ids() const;
  [[nodiscard]] int count() const noexcept;
  bool operator==(const CpuMask&) const = default;

 private:
  static constexpr int word_bits = sizeof(unsigned long) * CHAR_BIT;
  using Words = std::array<unsigned long, cpu_id_limit / word_bits>;

  static CpuMask of(int thread) noexcept;

  Words words_{};
};

}  // namespace oarlock::base
