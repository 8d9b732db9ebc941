#include "cpu/gemm/kernels/loops.hpp"

namespace oarlock::backend::cpu {
namespace {

/// One side must be unsigned. So b gains 128, and 128 times the sum of a's row is taken off again.
struct I8Quads : Arithmetic<std::uint32_t, 4> {
  static constexpr std::int32_t b_offset = 128;

  OARLOCK_INLINE static Words prepare_b(Words b) { return b ^ 0x80808080; }
  OARLOCK_INLINE static Words multiply_add(Words sum, Words a, Words b) {
    return Words(_mm512_dpbusd_epi32(__m512i(sum), __m512i(b), __m512i(a)));
  }
};

}  // namespace

constinit const Kernels avx512_i8_quads = Loops<AsStored<std::int8_t, I8Quads>>::table();

}  // namespace oarlock::backend::cpu
