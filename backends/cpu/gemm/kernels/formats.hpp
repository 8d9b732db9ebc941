// Each kind of arithmetic, and each way from a stored type to its words.
#pragma once

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__x86_64__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include <type_traits>

#include "base/half.hpp"
#include "cpu/gemm/kernels/vectors.hpp"

namespace oarlock::backend::cpu {
namespace {

// ---- Arithmetic

template <class SumType, int Group = 1>
struct Arithmetic {
  using Sum = SumType;
  using Words = Vector<Sum>;
  static constexpr int group = Group, lanes = lanes_of<Words>;
  /// What prepare_b adds to each element.
  static constexpr std::int32_t b_offset = 0;

  OARLOCK_INLINE static Words prepare_b(Words b) { return b; }
  /// Left to the compiler, f32 is fused in some tiles only, and a row's bits depend on its tile.
  OARLOCK_INLINE static Words multiply_add(Words sum, Words a, Words b) {
    if constexpr (std::is_same_v<Sum, float>) {
#if defined(__AVX512F__)
      return _mm512_fmadd_ps(a, b, sum);
#elif defined(__AVX2__)
      return _mm256_fmadd_ps(a, b, sum);
#elif defined(__aarch64__)
      return vfmaq_f32(sum, a, b);
#endif
    }
    return sum + a * b;
  }
};

// Integer sums are unsigned, so that they wrap.
#ifdef __x86_64__
/// The instruction for pairs of bytes saturates, and this one for pairs of i16 does not.
struct I16Pairs : Arithmetic<std::uint32_t, 2> {
  OARLOCK_INLINE static Words multiply_add(Words sum, Words a, Words b) {
#if defined(__AVX512F__)
    return sum + Words(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVX2__)
    return sum + Words(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#else
    return sum + Words(_mm_madd_epi16(__m128i(a), __m128i(b)));
#endif
  }
};
#endif

// ---- Formats. `read` gives a vector's worth of words from consecutive elements.

template <class StoredType, class Math>
struct AsStored {
  using Stored = StoredType;
  using Does = Math;
  OARLOCK_INLINE static auto read(const std::byte* from) {
    return load<typename Math::Words>(from);
  }
};

struct Bf16AsF32 : AsStored<base::Bf16, Arithmetic<float>> {
  OARLOCK_INLINE static Vector<float> read(const std::byte* from) {
    using Wide = Vector<std::uint32_t>;
#if defined(__AVX512F__)
    return Vector<float>(Wide(_mm512_maskz_cvtepu16_epi32(0xffff, load<__m256i>(from))) << 16);
#elif defined(__AVX2__)
    return Vector<float>(Wide(_mm256_cvtepu16_epi32(load<__m128i>(from))) << 16);
#else
    return Vector<float>(__builtin_convertvector(load<Vector<std::uint16_t, 8>>(from), Wide) << 16);
#endif
  }
};

struct F16AsF32 : AsStored<base::F16, Arithmetic<float>> {
  OARLOCK_INLINE static Vector<float> read(const std::byte* from) {
#if defined(__AVX512F__)
    return _mm512_maskz_cvtph_ps(0xffff, load<__m256i>(from));
#elif defined(__AVX2__)
    return _mm256_cvtph_ps(load<__m128i>(from));
#elif defined(__aarch64__)
    return vcvt_f32_f16(load<float16x4_t>(from));
#else
    Vector<float> wide{};
    for (int lane = 0; lane < 4; ++lane) wide[lane] = base::widen(load<Stored>(from + 2 * lane));
    return wide;
#endif
  }
};

#ifdef __x86_64__
struct I8Widened : AsStored<std::int8_t, I16Pairs> {
  OARLOCK_INLINE static Does::Words read(const std::byte* from) {
#if defined(__AVX512F__)
    return Does::Words(_mm512_maskz_cvtepi8_epi16(~0U, load<__m256i>(from)));
#elif defined(__AVX2__)
    return Does::Words(_mm256_cvtepi8_epi16(load<__m128i>(from)));
#else
    return Does::Words(
        __builtin_convertvector(load<Vector<std::int8_t, 8>>(from), Vector<std::int16_t>));
#endif
  }
};
#else
struct I8Widened : AsStored<std::int8_t, Arithmetic<std::uint32_t>> {
  OARLOCK_INLINE static Does::Words read(const std::byte* from) {
    return Does::Words(
        __builtin_convertvector(load<Vector<std::int8_t, 4>>(from), Vector<std::int32_t>));
  }
};
#endif

}  // namespace
}  // namespace oarlock::backend::cpu
