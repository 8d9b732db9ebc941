// The vector arithmetic of the host's kernels, in the compiler's own types, for any processor.
#pragma once

#include <cstring>
#include <type_traits>

#include "common/half.hpp"

namespace llama {

using Floats [[gnu::vector_size(32)]] = float;
using Words [[gnu::vector_size(32)]] = std::uint32_t;

/// 16 values. In a 16-bit type they are stored so that each word has one of each half.
struct Line {
  static constexpr int size = 16;

  template <class Stored>
  static constexpr int place_of(int index) {
    return sizeof(Stored) == 2 ? index % 8 * 2 + index / 8 : index;
  }

  template <class Stored>
  static Line load(const Stored* from) {
    if constexpr (std::is_same_v<Stored, float>) {
      Floats low, high;
      std::memcpy(&low, from, sizeof low);
      std::memcpy(&high, from + 8, sizeof high);
      return {low, high};
    } else {
      Words pairs;
      std::memcpy(&pairs, from, sizeof pairs);
      const auto widen = [](Words upper) {
        if (std::is_same_v<Stored, examples::Bf16>) return Floats(upper);
        // Infinities and NaNs come out as large numbers.
        return Floats((upper & 0x80000000) | (upper & 0x7fffffff) >> 3) * 0x1p112F;
      };
      return {widen(pairs << 16), widen(pairs & 0xffff0000)};
    }
  }

  Floats low, high;
};

/// sums[row] += the sum of factors[row][i] * lines[i] for i below `count`, for each of `Rows` rows
/// that are `pitch` apart. Meanwhile it asks memory for as many lines at `ahead`.
template <int Rows, class Stored>
void add_lines(float* sums, std::size_t sums_pitch, const float* factors, std::size_t pitch,
               const Stored* lines, int count, const Stored* ahead) {
  Line partial[2][Rows] = {};  // two of each, since a sum must wait for the one before it
  const auto add = [&](Line(&to)[Rows], int index) {
    const Line line = Line::load(lines + index * Line::size);
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) {
      to[row].low += factors[row * pitch + index] * line.low;
      to[row].high += factors[row * pitch + index] * line.high;
    }
  };
  for (int index = 0; index + 1 < count; index += 2) {
    __builtin_prefetch(ahead + index * Line::size);
    add(partial[0], index);
    add(partial[1], index + 1);
  }
  if (count % 2 != 0) add(partial[0], count - 1);
#pragma GCC unroll 4
  for (int row = 0; row < Rows; ++row, sums += sums_pitch) {
    const Line before = Line::load(sums);
    const Floats low = before.low + (partial[0][row].low + partial[1][row].low);
    const Floats high = before.high + (partial[0][row].high + partial[1][row].high);
    std::memcpy(sums, &low, sizeof low);
    std::memcpy(sums + 8, &high, sizeof high);
  }
}

/// Within 1e-6 of e^x for x from -60 to 60, and level beyond. Unlike std::exp, it vectorizes.
inline float bounded_exp(float x) {
  x = x < -60 ? -60 : x;
  x = x > 60 ? 60 : x;
  const float shifted = x * 1.44269504F + 0x1.8p23F;  // leaves the nearest integer in the low bits
  const float twos = shifted - 0x1.8p23F, rest = x - twos * 0.693359375F + twos * 2.12194440e-4F;
  float series = 1.0F / 720;
#pragma GCC unroll 8
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = series * rest + term;
  }
  return series * std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23);
}

/// Folds value(i), for i below `count`, in an order that depends on nothing else.
template <class Value, class Fold>
float reduce(int count, float start, Value value, Fold fold) {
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
