#include "cpu/gemm/processor.hpp"

#include "base/process.hpp"

namespace oarlock::backend::cpu {
namespace {

Finish finish_for(const KernelSet& kernels, DataType result) {
  switch (result) {
    case DataType::f64:
      return kernels.finish_f64;
    case DataType::f16:
      return kernels.finish_f16;
    case DataType::bf16:
      return kernels.finish_bf16;
    case DataType::i32:
      return kernels.finish_i32;
    default:
      return kernels.finish_f32;
  }
}

}  // namespace

const Processor& Processor::host() {
  struct Host : Processor {
    Host() : Processor(oarlock::cpu::Topology::host()) {}
  };
  static constinit base::PerProcess<Host> processor;
  return *processor;
}

Processor::Processor([[maybe_unused]] const oarlock::cpu::Topology& machine) {
#if defined(__x86_64__)
  const auto has_all = [&](auto... features) { return (machine.has(features) && ...); };
  if (!has_all("avx2", "fma", "f16c")) return;
  kernels = &avx2_kernels;
  if (!has_all("avx512f", "avx512bw", "avx512dq", "avx512vl")) return;
  kernels = &avx512_kernels;
  if (machine.has("avx512_bf16")) {
    bf16_pairs = &avx512_bf16_pairs;
    finish_pairs = avx512_finish_pairs;
  }
  if (machine.has("avx512_vnni")) i8_quads = &avx512_i8_quads;
#elif defined(__aarch64__)
  if (machine.has("dotprod")) i8_quads = &neon_i8_quads;
#endif
}

ChosenKernels Processor::kernels_for(ProductTypes types, bool rounds_to_nearest) const {
  using enum oarlock::DataType;
  const Finish finish = finish_for(*kernels, types.c);
  if (types.a == f64) return {&kernels->f64, &kernels->f64, finish, false};
  if (types.a == i8) {
    const Kernels* both = i8_quads != nullptr ? i8_quads : &kernels->i8_widened;
    return {both, both, finish, i8_quads == nullptr};
  }
  if (types.a == bf16 && types.b == bf16 && bf16_pairs != nullptr && rounds_to_nearest) {
    return {bf16_pairs, bf16_pairs, types.c == bf16 ? finish_pairs : finish, false};
  }
  const auto as_f32 = [&](DataType type) {
    return type == f16    ? &kernels->f16_as_f32
           : type == bf16 ? &kernels->bf16_as_f32
                          : &kernels->f32;
  };
  return {as_f32(types.a), as_f32(types.b), finish, types.a != f32 || types.b != f32};
}

void finish_product(Finish finish, const HostProduct& product, const std::byte* sums,
                    std::int64_t sums_pitch) {
  const HostMatrix& c = product.c;
  if (c.rows_are_contiguous()) {
    return finish(c.data, c.row_step, sums, sums_pitch, product.m, product.n, product.alpha,
                  product.beta);
  }
  constexpr std::int64_t side = 32;
  alignas(64) std::byte dense[side * side * sizeof(double)];
  const HostMatrix block = HostMatrix::row_major(dense, c.type, side);
  const auto sum_bytes = static_cast<std::int64_t>(size_of(product.types().sum()));
  for (std::int64_t column = 0; column < product.n; column += side) {
    for (std::int64_t row = 0; row < product.m; row += side) {
      const std::int64_t rows = std::min(side, product.m - row);
      const std::int64_t columns = std::min(side, product.n - column);
      if (product.beta != 0) copy_elements(block, c.from(row, column), rows, columns);
      finish(dense, block.row_step, sums + row * sums_pitch + column * sum_bytes, sums_pitch, rows,
             columns, product.alpha, product.beta);
      copy_elements(c.from(row, column), block, rows, columns);
    }
  }
}

}  // namespace oarlock::backend::cpu
