// Arithmetic on plain arrays. Kept apart, and free of containers, so that it alone is optimised.
#pragma once

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)
namespace fake {

enum class Type { i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64 };
enum class Reduction { sum, product, max, min, average };

std::size_t size_of(Type type);
void load(Type type, const void* from, double* to, std::size_t count);
void store(Type type, const double* from, void* to, std::size_t count);
/// Rounds to `bits` explicit bits of mantissa.
void shorten(double* values, std::size_t count, int bits);
double dot(const double* a, std::int64_t a_step, const double* b, std::int64_t b_step,
           std::int64_t count);
/// The same, with every partial sum rounded to `type`, which is f16 or bf16.
double narrow_dot(Type type, const double* a, std::int64_t a_step, const double* b,
                  std::int64_t b_step, std::int64_t count);
/// Reduces `ranks` arrays. Integers wrap, and floats are rounded once.
void reduce(Type type, Reduction reduction, const char* const* inputs, int ranks, char* output,
            std::size_t count);

}  // namespace fake
#pragma GCC visibility pop
