// The kernels that every instruction set has.
#pragma once

#include "cpu/gemm/kernels/loops.hpp"

namespace oarlock::backend::cpu {
namespace {

template <class Sum, class Result>
void finish(std::byte* c, std::int64_t c_pitch, const std::byte* sums, std::int64_t sums_pitch,
            std::int64_t rows, std::int64_t columns, double alpha, double beta) {
  using Factor = std::conditional_t<std::is_integral_v<Sum>, std::int32_t, Sum>;
  const auto scale = static_cast<Sum>(static_cast<Factor>(alpha));
  const auto kept = static_cast<Sum>(static_cast<Factor>(beta));
  for (std::int64_t row = 0; row < rows; ++row) {
    auto* __restrict to = reinterpret_cast<Result*>(c + row * c_pitch);
    const auto* __restrict from = reinterpret_cast<const Sum*>(sums + row * sums_pitch);
    if (beta == 0) {
#pragma omp simd
      for (std::int64_t j = 0; j < columns; ++j) to[j] = base::narrow<Result>(scale * from[j]);
      continue;
    }
#pragma omp simd
    for (std::int64_t j = 0; j < columns; ++j) {
      to[j] = base::narrow<Result>(scale * from[j] + kept * base::widen(to[j]));
    }
  }
}

constexpr KernelSet kernel_set(const char* name) {
  return {.name = name,
          .f64 = Loops<AsStored<double, Arithmetic<double>>>::table(),
          .f32 = Loops<AsStored<float, Arithmetic<float>>>::table(),
          .f16_as_f32 = Loops<F16AsF32>::table(),
          .bf16_as_f32 = Loops<Bf16AsF32>::table(),
          .i8_widened = Loops<I8Widened>::table(),
          .finish_f64 = finish<double, double>,
          .finish_f32 = finish<float, float>,
          .finish_f16 = finish<float, base::F16>,
          .finish_bf16 = finish<float, base::Bf16>,
          .finish_i32 = finish<std::uint32_t, std::uint32_t>};
}

}  // namespace
}  // namespace oarlock::backend::cpu
