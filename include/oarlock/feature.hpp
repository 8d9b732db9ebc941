#pragma once

#include <span>
#include <string_view>

#include <oarlock/export.h>

namespace oarlock {

/// Emulation keeps the semantics, at some cost in speed.
enum class Support : int { none, emulated, native };

/// The first six describe the hardware, for choosing among your own kernels. They are native or
/// none, and say nothing of what gemm takes, which may be more or less: ask gemm_support.
enum class Feature : int {
  fp16,         ///< Instructions that multiply f16 values as they are, without widening them first.
  bf16,         ///< The same for bf16.
  fp64,         ///< The same for f64.
  int8,         ///< Instructions that sum products of 8-bit integers in 32 bits: dp4a, VNNI, sdot.
  matrix_fp16,  ///< A unit that multiplies whole tiles of f16: tensor cores, a cube, AMX, SME.
  matrix_int8,  ///< The same for 8-bit integers.
  pointers,     ///< View::data() is an address that kernels can use.
  streams,
  async_copy,
  fill,
  event_timing,
  stream_priority,
  virtual_memory,
  pinned_memory,
  programs,
  gemm,
  collectives,
  graphs,            ///< Native or emulated, never none.
  shareable_memory,  ///< Buffer::share.
};

enum class DataType : int { f32, f64, f16, bf16, i8, u8, i32, i64 };

/// Every feature that the loaded library knows, in order.
[[nodiscard]] OARLOCK_API std::span<const Feature> features() noexcept;

/// The enumerator's own name.
[[nodiscard]] OARLOCK_API std::string_view to_string(Support support) noexcept;
[[nodiscard]] OARLOCK_API std::string_view to_string(Feature feature) noexcept;
[[nodiscard]] OARLOCK_API std::string_view to_string(DataType type) noexcept;

/// The bytes of one element. Throws ErrorCode::invalid_argument for a value that is no DataType.
[[nodiscard]] OARLOCK_API std::size_t size_of(DataType type);

}  // namespace oarlock
