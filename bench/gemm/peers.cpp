// oneDNN's matmul on two threads of its own. With -N rows, two threads that only read the
// weights, in N streams each.
#include <omp.h>
#include <sys/mman.h>

#include <cstdlib>
#include <memory>

#include <dnnl.hpp>

#include "turns.hpp"

namespace oarlock::bench {
namespace {

/// In huge pages, as oarlock's buffers are.
std::shared_ptr<void> filled(const Case& work, std::size_t bytes) {
  constexpr std::size_t huge_page = 2 << 20;
  bytes = (bytes / huge_page + 1) * huge_page;
  std::shared_ptr<void> memory(std::aligned_alloc(huge_page, bytes), std::free);
  ::madvise(memory.get(), bytes, MADV_HUGEPAGE);
  work.fill(memory.get(), bytes);
  return memory;
}

/// Processors differ in how many streams they need, so the caller tries several.
Run prepare_reading(const Case& work) {
  // Kept, so that every turn reads memory that has not just been written.
  static const std::size_t bytes = work.b_bytes();
  static const std::shared_ptr<void> weights = filled(work, bytes);
  return [streams = -work.m] {
    constexpr std::size_t line = 64;
    const std::size_t each = (bytes / 2 / streams / line - 1) * line;
#pragma omp parallel
    {
      const auto* half =
          static_cast<volatile char*>(weights.get()) + omp_get_thread_num() * (bytes / 2);
      for (std::size_t at = 0; at < each; at += line) {
        for (std::int64_t stream = 0; stream < streams; ++stream) half[stream * each + at];
      }
    }
  };
}

Run prepare(const Case& work) {
  if (work.m < 0) return prepare_reading(work);
  using Type = dnnl::memory::data_type;
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  static dnnl::stream stream(engine);
  const Type input = work.type == "f32" ? Type::f32 : work.type == "i8" ? Type::s8 : Type::bf16;
  const auto describe = [&](std::int64_t rows, std::int64_t columns, Type type, bool transposed) {
    dnnl::memory::dims sizes{rows, columns};
    dnnl::memory::dims strides{transposed ? 1 : columns, transposed ? rows : 1};
    if (work.batch > 1) {
      sizes.insert(sizes.begin(), work.batch);
      strides.insert(strides.begin(), rows * columns);
    }
    return dnnl::memory::desc(sizes, type, strides);
  };
  const auto a = describe(work.m, work.k, input, false);
  const auto b = describe(work.k, work.n, input, work.transposed != 0);
  const auto c = describe(work.m, work.n, input == Type::s8 ? Type::s32 : input, false);
#if DNNL_VERSION_MAJOR == 2
  const dnnl::matmul matmul({dnnl::matmul::desc(a, b, c), engine});
#else
  const dnnl::matmul matmul({engine, a, b, c});
#endif
  const std::vector held{filled(work, work.a_bytes()), filled(work, work.b_bytes()),
                         filled(work, work.c_bytes())};
  const std::unordered_map<int, dnnl::memory> arguments{
      {DNNL_ARG_SRC, {a, engine, held[0].get()}},
      {DNNL_ARG_WEIGHTS, {b, engine, held[1].get()}},
      {DNNL_ARG_DST, {c, engine, held[2].get()}}};
  return [matmul, arguments, held] {
    matmul.execute(stream, arguments);
    stream.wait();
  };
}

}  // namespace
}  // namespace oarlock::bench

int main() {
  omp_set_num_threads(2);
  return oarlock::bench::take_turns(oarlock::bench::prepare);
}
