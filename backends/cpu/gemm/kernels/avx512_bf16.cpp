#include "cpu/gemm/kernels/loops.hpp"

namespace oarlock::backend::cpu {
namespace {

struct Bf16Pairs : Arithmetic<float, 2> {
  OARLOCK_INLINE static Words multiply_add(Words sum, Words a, Words b) {
    return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b));
  }
};

void finish_pairs(std::byte* c, std::int64_t c_pitch, const std::byte* sums,
                  std::int64_t sums_pitch, std::int64_t rows, std::int64_t columns, double alpha,
                  double beta) {
  if (beta != 0 || columns % 32 != 0) {
    return avx512_kernels.finish_bf16(c, c_pitch, sums, sums_pitch, rows, columns, alpha, beta);
  }
  const auto scale = static_cast<float>(alpha);
  for (std::int64_t row = 0; row < rows; ++row, c += c_pitch, sums += sums_pitch) {
    for (std::int64_t j = 0; j < columns; j += 32) {
      const Vector<float> low = scale * load<Vector<float>>(sums + 4 * j);
      const Vector<float> high = scale * load<Vector<float>>(sums + 4 * j + vector_bytes);
      store(c + 2 * j, _mm512_cvtne2ps_pbh(high, low));
    }
  }
}

}  // namespace

constinit const Finish avx512_finish_pairs = finish_pairs;
constinit const Kernels avx512_bf16_pairs = Loops<AsStored<base::Bf16, Bf16Pairs>>::table();

}  // namespace oarlock::backend::cpu
