#include "fakes/engine/numbers.hpp"

#include <cstring>

namespace fake {
namespace {

template <class T>
T read_as(const void* base, std::size_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(base) + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void write_as(void* base, std::size_t index, T value) {
  std::memcpy(static_cast<char*>(base) + index * sizeof(T), &value, sizeof(T));
}

// The two 16-bit formats differ only in where the mantissa ends.
int mantissa_bits(Type type) { return type == Type::f16 ? 10 : 7; }

double from_16_bits(std::uint16_t bits, int mantissa) {
  const int top = (1 << (15 - mantissa)) - 1, bias = top / 2;
  const int exponent = (bits & 0x7fff) >> mantissa, fraction = bits & ((1 << mantissa) - 1);
  double value = fraction == 0 ? __builtin_inf() : __builtin_nan("");
  if (exponent == 0) {
    value = __builtin_ldexp(fraction, 1 - bias - mantissa);
  } else if (exponent != top) {
    value = __builtin_ldexp(fraction + (1 << mantissa), exponent - bias - mantissa);
  }
  return (bits & 0x8000) != 0 ? -value : value;
}

std::uint16_t to_16_bits(double value, int mantissa) {
  const int top = (1 << (15 - mantissa)) - 1, bias = top / 2, infinity = top << mantissa;
  const int sign = __builtin_signbit(value) ? 0x8000 : 0;
  if (__builtin_isnan(value)) return 0x7fff;
  if (__builtin_isinf(value)) return sign | infinity;
  int exponent = value == 0 ? 1 : __builtin_ilogb(value) + bias;
  if (exponent < 1) exponent = 1;
  const double steps =
      __builtin_nearbyint(__builtin_ldexp(__builtin_fabs(value), mantissa + bias - exponent));
  const int bits = ((exponent - 1) << mantissa) + static_cast<int>(steps);
  return sign | (bits < infinity ? bits : infinity);
}

std::int64_t load_integer(Type type, const void* base, std::size_t i) {
  switch (type) {
    case Type::i8:
      return read_as<std::int8_t>(base, i);
    case Type::u8:
      return read_as<std::uint8_t>(base, i);
    case Type::i16:
      return read_as<std::int16_t>(base, i);
    case Type::u16:
      return read_as<std::uint16_t>(base, i);
    case Type::i32:
      return read_as<std::int32_t>(base, i);
    case Type::u32:
      return read_as<std::uint32_t>(base, i);
    default:
      return read_as<std::int64_t>(base, i);
  }
}

// Takes the low bytes, which come first on every host that the fakes run on.
void store_integer(Type type, std::int64_t value, void* base, std::size_t i) {
  std::memcpy(static_cast<char*>(base) + i * size_of(type), &value, size_of(type));
}

double load_one(Type type, const void* base, std::size_t i) {
  if (type == Type::f32) return read_as<float>(base, i);
  if (type == Type::f64) return read_as<double>(base, i);
  if (type < Type::f16) return static_cast<double>(load_integer(type, base, i));
  return from_16_bits(read_as<std::uint16_t>(base, i), mantissa_bits(type));
}

void store_one(Type type, double value, void* base, std::size_t i) {
  if (type == Type::f32) return write_as(base, i, static_cast<float>(value));
  if (type == Type::f64) return write_as(base, i, value);
  if (type < Type::f16) return store_integer(type, __builtin_llrint(value), base, i);
  write_as(base, i, to_16_bits(value, mantissa_bits(type)));
}

template <class T>
T combine(Reduction reduction, T a, T b, bool a_is_less) {
  if (reduction == Reduction::max) return a_is_less ? b : a;
  if (reduction == Reduction::min) return a_is_less ? a : b;
  return reduction == Reduction::product ? a * b : a + b;
}

std::int64_t reduce_integers(Type type, Reduction reduction, const char* const* inputs, int ranks,
                             std::size_t i) {
  const bool is_signed = type != Type::u64;
  std::uint64_t total = load_integer(type, inputs[0], i);
  for (int rank = 1; rank < ranks; ++rank) {
    const std::int64_t next = load_integer(type, inputs[rank], i);
    const bool less = is_signed ? static_cast<std::int64_t>(total) < next
                                : total < static_cast<std::uint64_t>(next);
    total = combine<std::uint64_t>(reduction, total, next, less);
  }
  if (reduction != Reduction::average) return static_cast<std::int64_t>(total);
  return is_signed ? static_cast<std::int64_t>(total) / ranks
                   : static_cast<std::int64_t>(total / ranks);
}

}  // namespace

std::size_t size_of(Type type) {
  constexpr std::size_t sizes[] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
  return sizes[static_cast<int>(type)];
}

void load(Type type, const void* from, double* to, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) to[i] = load_one(type, from, i);
}

void store(Type type, const double* from, void* to, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) store_one(type, from[i], to, i);
}

void shorten(double* values, std::size_t count, int bits) {
  for (std::size_t i = 0; i < count; ++i) {
    int exponent = 0;
    const double fraction = __builtin_frexp(values[i], &exponent);
    values[i] = __builtin_ldexp(__builtin_nearbyint(__builtin_ldexp(fraction, bits + 1)),
                                exponent - bits - 1);
  }
}

double dot(const double* a, std::int64_t a_step, const double* b, std::int64_t b_step,
           std::int64_t count) {
  double sum = 0;
  for (std::int64_t i = 0; i < count; ++i) sum += a[i * a_step] * b[i * b_step];
  return sum;
}

double narrow_dot(Type type, const double* a, std::int64_t a_step, const double* b,
                  std::int64_t b_step, std::int64_t count) {
  const int mantissa = mantissa_bits(type);
  double sum = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    sum = from_16_bits(to_16_bits(sum + a[i * a_step] * b[i * b_step], mantissa), mantissa);
  }
  return sum;
}

void reduce(Type type, Reduction reduction, const char* const* inputs, int ranks, char* output,
            std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    if (type < Type::f16) {
      store_integer(type, reduce_integers(type, reduction, inputs, ranks, i), output, i);
      continue;
    }
    double total = load_one(type, inputs[0], i);
    for (int rank = 1; rank < ranks; ++rank) {
      const double next = load_one(type, inputs[rank], i);
      total = combine(reduction, total, next, total < next);
    }
    store_one(type, reduction == Reduction::average ? total / ranks : total, output, i);
  }
}

}  // namespace fake
