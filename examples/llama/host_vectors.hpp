// The vector arithmetic of the host's kernels, in the compiler's own types, for any processor.
#pragma once

#include <cstring>
#include <type_traits>

#include "common/half.hpp"

namespace llama {

#ifdef __x86_64__
inline constexpr int vector_lanes = 8;
#else
inline constexpr int vector_lanes = 4;
#endif
using Floats [[gnu::vector_size(4 * vector_lanes)]] = float;
using Words [[gnu::vector_size(4 * vector_lanes)]] = std::uint32_t;

/// 16 values. In a 16-bit type, two vectors are stored in the lower and upper halves of one's
/// words.
struct Line {
  static constexpr int size = 16, vectors = size / vector_lanes;

  template <class Stored>
  static constexpr int place_of(int index) {
    const int vector = index / vector_lanes, lane = index % vector_lanes;
    return sizeof(Stored) == 2 ? (vector / 2 * vector_lanes + lane) * 2 + vector % 2 : index;
  }

  /// One of its vectors.
  template <class Stored>
  static Floats load(const Stored* line, int vector) {
    Words bits;
    std::memcpy(&bits, line + (sizeof(Stored) == 2 ? vector & ~1 : vector) * vector_lanes,
                sizeof bits);
    if (std::is_same_v<Stored, float>) return Floats(bits);
    bits = vector % 2 == 0 ? bits << 16 : bits & 0xffff0000;
    if (std::is_same_v<Stored, examples::Bf16>) return Floats(bits);
    const auto not_finite = Words((bits & 0x7c000000) == 0x7c000000);  // all ones, which is a NaN
    return Floats((bits & 0x80000000) | (bits & 0x7fffffff) >> 3 | not_finite) * 0x1p112F;
  }
};

#define UNROLLED _Pragma("GCC unroll 8")

/// sums[row] += the sum of factors[row][i] * lines[i] for i below `count`, for each of `Rows` rows
/// that are `pitch` apart. Meanwhile it asks memory for as many lines at `ahead`.
template <int Rows, class Stored>
void add_lines(float* sums, std::size_t sums_pitch, const float* factors, std::size_t pitch,
               const Stored* lines, int count, const Stored* ahead) {
  using Sums = Floats[Rows][Line::vectors];
  Sums partial[2] = {};  // two of each, since a sum must wait for the one before it
  const auto add = [&](Sums& to, int index) {
    UNROLLED for (int vector = 0; vector < Line::vectors; ++vector) {
      const Floats values = Line::load(lines + index * Line::size, vector);
      UNROLLED for (int row = 0; row < Rows; ++row) {
        to[row][vector] += factors[row * pitch + index] * values;
      }
    }
  };
  for (int index = 0; index + 1 < count; index += 2) {
    __builtin_prefetch(ahead + index * Line::size);
    add(partial[0], index);
    add(partial[1], index + 1);
  }
  if (count % 2 != 0) add(partial[0], count - 1);
  UNROLLED for (int row = 0; row < Rows; ++row, sums += sums_pitch) {
    UNROLLED for (int vector = 0; vector < Line::vectors; ++vector) {
      const Floats total =
          Line::load(sums, vector) + (partial[0][row][vector] + partial[1][row][vector]);
      std::memcpy(sums + vector * vector_lanes, &total, sizeof total);
    }
  }
}

/// Within 1e-6 of e^x for x from -60 to 60, and level beyond. Unlike std::exp, it vectorizes.
inline float bounded_exp(float x) {
  x = x < -60 ? -60 : x;
  x = x > 60 ? 60 : x;
  const float shifted = x * 1.44269504F + 0x1.8p23F;  // leaves the nearest integer in the low bits
  const float twos = shifted - 0x1.8p23F, rest = x - twos * 0.693359375F + twos * 2.12194440e-4F;
  float series = 1.0F / 720;
  UNROLLED for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = series * rest + term;
  }
  return series * std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23);
}

/// Folds value(i), for i below `count`, in an order that depends on nothing else.
template <class Value, class Fold>
float folded(int count, float start, Value value, Fold fold) {
  float lanes[Line::size];
  for (float& lane : lanes) lane = start;
  int first = 0;
  for (; first + Line::size <= count; first += Line::size) {
#pragma omp simd
    for (int i = 0; i < Line::size; ++i) lanes[i] = fold(lanes[i], value(first + i));
  }
  for (int i = 0; first + i < count; ++i) lanes[i] = fold(lanes[i], value(first + i));
  for (int i = 0; i < 4; ++i) {
    lanes[i] = fold(fold(lanes[i], lanes[i + 8]), fold(lanes[i + 4], lanes[i + 12]));
  }
  return fold(fold(lanes[0], lanes[1]), fold(lanes[2], lanes[3]));
}

/// Calls `body` in a copy of it, and of all that it calls, for this processor's vectors.
#ifdef __x86_64__
template <class Body>
[[gnu::flatten, gnu::target("avx2,fma")]] void with_avx2(const Body& body) {
  body();
}
template <class Body>
void with_best_vectors(const Body& body) {
  __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? with_avx2(body) : body();
}
#else
template <class Body>
[[gnu::flatten]] void with_best_vectors(const Body& body) {
  body();
}
#endif

}  // namespace llama
