#pragma once

#include <cfenv>
#include <cstdint>

namespace oarlock::base {

/// What a thread's floating-point results depend on: rounding, flushing to zero, and traps. Work
/// carries its caller's to whichever thread runs it, or the result would be a matter of luck.
class FloatMode {
 public:
  /// The mode that a program starts in.
  constexpr FloatMode() noexcept = default;

  bool operator==(const FloatMode&) const = default;

  /// Makes it the calling thread's. Costs one read if it is already.
  void adopt() const noexcept {
    if (current() != *this) write();
  }

#if defined(__x86_64__)
  static FloatMode current() noexcept {
    std::uint32_t sse = 0;
    std::uint16_t x87 = 0;
    asm volatile("stmxcsr %0; fnstcw %1" : "=m"(sse), "=m"(x87));
    return FloatMode((sse & ~raised_flags) | std::uint32_t{x87} << 16);
  }
  [[nodiscard]] FloatMode without_traps() const noexcept { return FloatMode(bits_ | 0x003f1f80); }
  [[nodiscard]] bool rounds_to_nearest() const noexcept { return (bits_ & 0x6000) == 0; }

 private:
  static constexpr std::uint32_t initial = 0x037f1f80, raised_flags = 0x3f;

  void write() const noexcept {
    const std::uint32_t sse = (bits_ & 0xffff) | (__builtin_ia32_stmxcsr() & raised_flags);
    const auto x87 = static_cast<std::uint16_t>(bits_ >> 16);
    // An x87 flag that was raised earlier would trap as soon as it was unmasked.
    if ((x87 & raised_flags) != raised_flags) asm volatile("fnclex");
    asm volatile("ldmxcsr %0; fldcw %1" : : "m"(sse), "m"(x87) : "memory");
  }
#elif defined(__aarch64__)
  static FloatMode current() noexcept {
    std::uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return FloatMode(static_cast<std::uint32_t>(control));
  }
  [[nodiscard]] FloatMode without_traps() const noexcept { return FloatMode(bits_ & ~0x9f00U); }
  [[nodiscard]] bool rounds_to_nearest() const noexcept { return (bits_ & 0xc00000) == 0; }

 private:
  static constexpr std::uint32_t initial = 0;

  void write() const noexcept {
    asm volatile("msr fpcr, %0" : : "r"(std::uint64_t{bits_}) : "memory");
  }
#else
  static FloatMode current() noexcept { return FloatMode(std::fegetround()); }
  [[nodiscard]] FloatMode without_traps() const noexcept { return *this; }
  [[nodiscard]] bool rounds_to_nearest() const noexcept { return bits_ == FE_TONEAREST; }

 private:
  static constexpr std::uint32_t initial = FE_TONEAREST;

  void write() const noexcept { std::fesetround(static_cast<int>(bits_)); }
#endif

  explicit FloatMode(std::uint32_t bits) noexcept : bits_(bits) {}

  std::uint32_t bits_ = initial;
};

/// Lends the calling thread to work that has a mode of its own.
class FloatModeScope {
 public:
  explicit FloatModeScope(FloatMode mode) noexcept {
    if (mode != before_) mode.adopt();
  }
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;
  ~FloatModeScope() { before_.adopt(); }

 private:
  const FloatMode before_ = FloatMode::current();
};

}  // namespace oarlock::base
