#include "cpu/gemm/kernels/loops.hpp"

namespace oarlock::backend::cpu {
namespace {

struct I8Quads : Arithmetic<std::uint32_t, 4> {
  OARLOCK_INLINE static Words multiply_add(Words sum, Words a, Words b) {
    return Words(vdotq_s32(int32x4_t(sum), int8x16_t(a), int8x16_t(b)));
  }
};

}  // namespace

constinit const Kernels neon_i8_quads = Loops<AsStored<std::int8_t, I8Quads>>::table();

}  // namespace oarlock::backend::cpu
