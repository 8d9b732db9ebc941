// Vectors of the instruction set that the including file is compiled for.
//
// Here and in the headers beside it, all is in an unnamed namespace and uses no function of the
// standard library. Otherwise the linker could give an AVX-512 copy to a processor without it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#define OARLOCK_INLINE [[gnu::always_inline]] inline
#define OARLOCK_UNROLLED _Pragma("GCC unroll 16")

namespace oarlock::backend::cpu {
namespace {

#if defined(__AVX512F__)
constexpr int vector_bytes = 64, vector_registers = 32;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32, vector_registers = 16;
#elif defined(__aarch64__)
constexpr int vector_bytes = 16, vector_registers = 32;
#else
constexpr int vector_bytes = 16, vector_registers = 16;
#endif

template <class Lane, int Bytes>
struct VectorType {
  using Type [[gnu::vector_size(Bytes)]] = Lane;
};
template <class Lane, int Bytes = vector_bytes>
using Vector = typename VectorType<Lane, Bytes>::Type;

template <class V>
constexpr int lanes_of = sizeof(V) / sizeof(V{}[0]);

template <class Value>
OARLOCK_INLINE Value load(const std::byte* from) {
  Value value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class Value>
OARLOCK_INLINE void store(std::byte* to, Value value) {
  __builtin_memcpy(to, &value, sizeof value);
}

template <class V, class Lane>
OARLOCK_INLINE V broadcast(Lane value) {
  return [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
    return V{(static_cast<void>(I), value)...};
  }
  (std::make_integer_sequence<int, lanes_of<V>>());
}

/// Lane i of the result is lane Pattern::source(i, lanes) of `first` followed by `second`.
template <class Pattern, class V>
OARLOCK_INLINE V shuffle(V first, V second) {
  return [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
    return __builtin_shufflevector(first, second, Pattern::source(I, lanes_of<V>)...);
  }
  (std::make_integer_sequence<int, lanes_of<V>>());
}

/// The even blocks of `Block` lanes of both vectors, in turns; or the odd ones.
template <int Block, bool Odd>
struct Blocks {
  static constexpr int source(int lane, int lanes) {
    return (lane & ~Block) + (Odd ? Block : 0) + ((lane & Block) != 0 ? lanes : 0);
  }
};

template <class V, int Count, int Block = 1>
OARLOCK_INLINE void transpose(V (&rows)[Count]) {
  if constexpr (Block < Count) {
    OARLOCK_UNROLLED for (int row = 0; row < Count; ++row) {
      if ((row & Block) != 0) continue;
      const V first = rows[row], second = rows[row + Block];
      rows[row] = shuffle<Blocks<Block, false>>(first, second);
      rows[row + Block] = shuffle<Blocks<Block, true>>(first, second);
    }
    transpose<V, Count, 2 * Block>(rows);
  }
}

template <int Lanes, class V>
OARLOCK_INLINE auto fold_to(V vector) {
  if constexpr (lanes_of<V> == Lanes) {
    return vector;
  } else {
    return [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
      return fold_to<Lanes>(__builtin_shufflevector(vector, vector, I...) +
                            __builtin_shufflevector(vector, vector, (I + sizeof...(I))...));
    }
    (std::make_integer_sequence<int, lanes_of<V> / 2>());
  }
}

/// Lane i of the result is the sum of all the lanes of vectors[i].
template <class V, int Count>
OARLOCK_INLINE auto sum_each(const V (&vectors)[Count]) {
  const auto merge = []<int Block>(V first, V second) __attribute__((always_inline)) {
    return shuffle<Blocks<Block, false>>(first, second) +
           shuffle<Blocks<Block, true>>(first, second);
  };
  const V low = merge.template operator()<1>(vectors[0], vectors[1]);
  if constexpr (Count == 2) {
    return fold_to<2>(low);
  } else {
    static_assert(Count == 4);
    const V high = merge.template operator()<1>(vectors[2], vectors[3]);
    return fold_to<4>(merge.template operator()<2>(low, high));
  }
}

/// The lower or the upper halves of both vectors, lane by lane in turns. As x86 has it, this is
/// done within each 16 bytes, which Spread makes up for.
template <bool Upper>
struct Zip {
  static constexpr int source(int lane, int lanes) {
    const int span = lanes * 16 / vector_bytes;
    return lane / span * span + (Upper ? span / 2 : 0) + lane % span / 2 + lane % 2 * lanes;
  }
};

template <int Ways>
struct Spread {
  static constexpr int source(int lane, int lanes) {
    return lane % Ways * (lanes / Ways) + lane / Ways;
  }
};

template <class Lane, bool Upper, class V>
OARLOCK_INLINE V zip(V first, V second) {
  return V(shuffle<Zip<Upper>>(Vector<Lane>(first), Vector<Lane>(second)));
}

/// From a vector of each of 2 or 4 rows, as many vectors of words that each hold one column.
template <class V, int Rows>
OARLOCK_INLINE void interleave(V (&rows)[Rows]) {
  using Chunks = Vector<std::conditional_t<Rows == 2, std::uint64_t, std::uint32_t>>;
  OARLOCK_UNROLLED for (V& row : rows) row = V(shuffle<Spread<Rows>>(Chunks(row), Chunks(row)));
  if constexpr (Rows == 2) {
    const V first = rows[0], second = rows[1];
    rows[0] = zip<std::uint16_t, false>(first, second);
    rows[1] = zip<std::uint16_t, true>(first, second);
  } else {
    static_assert(Rows == 4);
    const V low[2] = {zip<std::uint8_t, false>(rows[0], rows[1]),
                      zip<std::uint8_t, false>(rows[2], rows[3])};
    const V high[2] = {zip<std::uint8_t, true>(rows[0], rows[1]),
                       zip<std::uint8_t, true>(rows[2], rows[3])};
    rows[0] = zip<std::uint16_t, false>(low[0], low[1]);
    rows[1] = zip<std::uint16_t, true>(low[0], low[1]);
    rows[2] = zip<std::uint16_t, false>(high[0], high[1]);
    rows[3] = zip<std::uint16_t, true>(high[0], high[1]);
  }
}

}  // namespace
}  // namespace oarlock::backend::cpu
