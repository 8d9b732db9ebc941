#include "cpu/gemm/sharing.hpp"

#include <atomic>
#include <exception>
#include <numeric>

#include "base/float_mode.hpp"
#include "cpu/gemm/blocking.hpp"
#include "cpu/gemm/dots.hpp"
#include "cpu/gemm/method.hpp"

namespace oarlock::backend::cpu {
namespace {

/// How many threads the work would keep busy for a few microseconds each.
double threads_worth_waking(const HostBatch& batch) {
  constexpr double least_multiply_adds = 1 << 18;
  // Memory feeds a thread about as fast as it could serve eight rows.
  const auto rows = static_cast<double>(std::max<std::int64_t>(batch.first.m, 8));
  return rows * static_cast<double>(batch.first.n) * static_cast<double>(batch.first.k) *
         static_cast<double>(batch.count) / least_multiply_adds;
}

/// One product, cut into parts.
struct Cut {
  /// For the least time on the busiest of `ways` threads. Each packs its own rows of a and reads
  /// its own columns of b, so squarer is better.
  Cut(const HostProduct& product, std::int64_t ways, std::int64_t strip, bool whole_rows)
      : part{product.m, product.n, product.k} {
    const auto cost = [](ProductShape shape) {
      constexpr double row_cost = 16, column_cost = 24;  // for each step of k, in multiply-adds
      const auto m = static_cast<double>(shape.m), n = static_cast<double>(shape.n);
      return m * n + row_cost * m + column_cost * n;
    };
    const std::int64_t strips = divide_up(product.n, strip);
    for (std::int64_t down = whole_rows ? ways : 1; down <= ways; ++down) {
      const ProductShape shape{divide_up(product.m, down),
                               std::min(product.n, divide_up(strips, ways / down) * strip),
                               product.k};
      if (cost(shape) < cost(part)) part = shape;
    }
    across = divide_up(product.n, part.n);
    parts = divide_up(product.m, part.m) * across;
    // Where one strip more or less matters, those left over are shared out by rows.
    const bool uneven = strips % ways != 0 && strips > ways && strips < 16 * ways;
    if (uneven && part.m == product.m && product.m >= 8 * ways) {
      part.n = strips / ways * strip;
      parts = across = ways;
      rest = {divide_up(product.m, ways), product.n - ways * part.n, product.k};
    }
  }

  ProductShape part, rest{};
  std::int64_t across, parts;
};

class SharedBatch {
 public:
  SharedBatch(const Method& method, const HostBatch& batch, std::int64_t threads)
      : method_(method),
        batch_(batch),
        // A long batch goes out in runs of whole products, and a short one in parts of each.
        run_(std::max<std::int64_t>(batch.count / (runs_per_thread * threads), 1)),
        cut_(cut_for(batch.count >= runs_per_thread * threads
                         ? 1
                         : threads / std::gcd(threads, batch.count))) {}

  void multiply(const OarlockWork& work) {
    work.parallel_for(&work, divide_up(batch_.count, run_) * cut_.parts, multiply_part, this);
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static constexpr std::int64_t runs_per_thread = 8;

  [[nodiscard]] Cut cut_for(std::int64_t ways) const {
    const HostProduct& product = batch_.first;
    if (method_.library() == nullptr) {
      return {product, ways, strip_columns(method_.kernels(), product), false};
    }
    // Whole rows leave no gaps in the operands.
    return {product, ways, 16, product.m >= 256 * ways};
  }

  static void multiply_part(void* shared, std::size_t index) noexcept {
    auto& self = *static_cast<SharedBatch*>(shared);
    try {
      self.multiply_part(static_cast<std::int64_t>(index));
    } catch (...) {
      if (!self.failed_.exchange(true)) self.failure_ = std::current_exception();
    }
  }

  void multiply_part(std::int64_t index) const {
    HostBatch run = batch_.from(index / cut_.parts * run_, run_);
    const HostProduct whole = run.first;
    const std::int64_t number = index % cut_.parts;
    run.first = whole.piece(
        {number / cut_.across * cut_.part.m, number % cut_.across * cut_.part.n, 0}, cut_.part);
    method_.multiply(run);
    if (cut_.rest.n == 0 || number * cut_.rest.m >= whole.m) return;
    run.first = whole.piece({number * cut_.rest.m, whole.n - cut_.rest.n, 0}, cut_.rest);
    method_.multiply(run);
  }

  const Method& method_;
  const HostBatch& batch_;
  const std::int64_t run_;
  const Cut cut_;
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
};

/// Memory does not serve all threads alike. So the tiles go out in short runs, and a thread that
/// has done its share takes over the end of another's.
void share_dots(const OarlockWork& work, const Method& method, const HostProduct& product,
                double threads_wanted) {
  const Scratch scratch;
  struct Shared {
    Dots dots;
    std::int64_t run;
  } shared{{method.kernels(), product, scratch}, 0};
  const std::int64_t tiles = shared.dots.tiles();
  shared.run = threads_wanted < work.threads(&work)
                   ? divide_up(tiles, static_cast<std::int64_t>(threads_wanted))
                   : std::min(shared.dots.least_run(), divide_up(tiles, work.threads(&work)));
  const auto multiply_run = [](void* erased, std::size_t index) noexcept {
    const auto& [dots, run] = *static_cast<const Shared*>(erased);
    dots.multiply(static_cast<std::int64_t>(index) * run, run);
  };
  work.parallel_for(&work, divide_up(tiles, shared.run), multiply_run, &shared);
}

}  // namespace

void multiply_on_threads(const OarlockWork& work, const Processor& processor,
                         const GemmLibrary* library, const HostBatch& given) {
  // The kernels want the large operand as b.
  constexpr std::int64_t few_columns = 16;
  const bool turned =
      given.first.n < given.first.m && given.first.n <= few_columns && !Dots::suit(given.first);
  const HostBatch batch = turned ? given.transposed() : given;
  const Method method(processor, library, batch.first.types(),
                      std::min(batch.first.m, batch.first.n),
                      base::FloatMode::current().rounds_to_nearest());
  const double wanted = threads_worth_waking(batch);
  if (wanted < 2) return method.multiply(batch);
  if (batch.count == 1 && method.library() == nullptr && Dots::suit(batch.first) &&
      batch.first.k <= Dots::most_terms(batch.first)) {
    return share_dots(work, method, batch.first, wanted);
  }
  const auto threads = static_cast<std::int64_t>(std::min<double>(wanted, work.threads(&work)));
  SharedBatch(method, batch, threads).multiply(work);
}

}  // namespace oarlock::backend::cpu
