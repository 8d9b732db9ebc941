// Shares a gemm out among the stream's threads.
#include "gemm.hpp"

#include <atomic>
#include <new>

#include <oarlock/feature.hpp>

#include "base/format.hpp"
#include "blas.hpp"
#include "skinny.hpp"
#include "tiles.hpp"

namespace oarlock::backend::cpu {
namespace {

constexpr double least_work_per_thread = 1 << 18;  // multiply-adds: several microseconds
constexpr std::int64_t edge_multiple = 16;         // of a part, so that no two write one cache line

std::byte* address_of(const OarlockBackendMatrix* matrix) {
  const OarlockMemory& memory = *matrix->memory;
  return memory.host != nullptr ? static_cast<std::byte*>(memory.host)
                                : static_cast<std::byte*>(memory.allocation) + memory.offset;
}

/// The part of c that each of `threads` takes, for the least time on the busiest. Each packs its
/// own rows of a and columns of b, so squarer is better.
Shape choose_part(const HostProduct& product, std::int64_t threads) {
  constexpr double packing_cost = 16;  // of one element, in multiply-adds
  const auto edge = [](std::int64_t size, std::int64_t parts) {
    return std::min(size, divide_up(divide_up(size, parts), edge_multiple) * edge_multiple);
  };
  const auto cost = [](Shape part) {
    return static_cast<double>(part.m) * static_cast<double>(part.n) +
           packing_cost * static_cast<double>(part.m + part.n);
  };
  Shape best{product.m, product.n, product.k};
  for (std::int64_t down = threads; down > 0; --down) {
    const Shape part{edge(product.m, down), edge(product.n, threads / down), product.k};
    if (cost(part) < cost(best)) best = part;
  }
  return best;
}

template <class Real>
class SharedProduct {
 public:
  explicit SharedProduct(const HostProduct& product)
      : skinny_(std::min(product.m, product.n) <= most_skinny_rows && product.alpha != 0),
        whole_(skinny_ && product.n < product.m ? product.transposed() : product) {}

  void run(const OarlockWork* work) {
    // Memory feeds a thread about as fast as it could serve eight rows.
    const double effort = static_cast<double>(std::max<std::int64_t>(whole_.m, 8)) *
                          static_cast<double>(whole_.n) * static_cast<double>(whole_.k);
    const double wanted = effort / least_work_per_thread;
    const std::int64_t threads = wanted < 2 ? 1 : work->threads(work);
    // Dot products cost no more in small parts, which even out the threads' shares of the
    // bandwidth.
    const bool divisible = skinny_ && whole_.b.row_step == 1 && threads > 1;
    part_ = choose_part(whole_, std::clamp<double>(wanted, 1, divisible ? 32 * threads : threads));
    across_ = divide_up(whole_.n, part_.n);
    const std::int64_t parts = divide_up(whole_.m, part_.m) * across_;
    if (parts == 1) {
      run_part(this, 0);
    } else {
      work->parallel_for(work, parts, run_part, this);
    }
    if (out_of_memory_) throw std::bad_alloc();
  }

 private:
  static void run_part(void* shared, std::size_t index) {
    auto& self = *static_cast<SharedProduct*>(shared);
    const auto number = static_cast<std::int64_t>(index);
    const Shape origin{number / self.across_ * self.part_.m, number % self.across_ * self.part_.n,
                       0};
    const HostProduct part = tile_of<Real>(self.whole_, origin, self.part_);
    if (self.skinny_) {
      multiply_skinny<Real>(part);
    } else if (!self.blas_.template multiply<Real>(part)) {
      self.out_of_memory_ = true;
    }
  }

  const Blas& blas_ = Blas::get();
  const bool skinny_;
  const HostProduct whole_;
  Shape part_{};
  std::int64_t across_ = 1;
  std::atomic<bool> out_of_memory_{false};
};

}  // namespace

void check_gemm(void*, const OarlockBackendGemm* gemm) {
  const auto input = static_cast<DataType>(gemm->a->type);
  const auto output = static_cast<DataType>(gemm->c->type);
  if (input != output || (input != DataType::f32 && input != DataType::f64)) {
    base::fail(ErrorCode::unsupported, "gemm cannot give {} from {}; use all f32 or all f64",
               to_string(output), to_string(input));
  }
  for (const OarlockBackendMatrix* matrix : {gemm->c, gemm->a, gemm->b}) {
    const void* address = address_of(matrix);
    if (reinterpret_cast<std::uintptr_t>(address) % size_of(input) != 0) {
      base::fail(ErrorCode::invalid_argument,
                 "a matrix of {} must start at a multiple of {} bytes, not at {}", to_string(input),
                 size_of(input), address);
    }
  }
  Blas::get().require();
}

void gemm(void*, const OarlockWork* work, const OarlockBackendGemm* gemm) {
  Blas::get().require();
  const HostProduct product =
      host_product(*gemm, address_of(gemm->c), address_of(gemm->a), address_of(gemm->b));
  if (gemm->c->type == OARLOCK_F32) {
    SharedProduct<float>(product).run(work);
  } else {
    SharedProduct<double>(product).run(work);
  }
}

}  // namespace oarlock::backend::cpu
