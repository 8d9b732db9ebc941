// A BLAS that the user has named, through its CBLAS entries.
#include <vector>

#include "base/text.hpp"
#include "cpu/gemm/library.hpp"

namespace oarlock::backend::cpu {
namespace {

/// PyPI's scipy-openblas32 puts a prefix on every symbol.
template <class Pointer>
bool bind_blas(const base::DynamicLibrary& file, Pointer& function, const std::string& name) {
  return file.bind(function, {name.c_str(), ("scipy_" + name).c_str()});
}

/// From "OpenBLAS 0.3.21 DYNAMIC_ARCH" or "0.9.0".
OarlockVersion version_in(std::string_view text) {
  std::vector<std::int32_t> numbers;
  for (const std::string_view word : base::split(text, " .-")) {
    if (const auto number = base::parse_unsigned(word)) numbers.push_back(*number);
  }
  if (numbers.size() < 2) return {-1, 0, 0};
  return {numbers[0], numbers[1], numbers.size() > 2 ? numbers[2] : 0};
}

/// A matrix as row-major BLAS takes it.
struct BlasMatrix {
  BlasMatrix(const HostMatrix& matrix, std::int64_t rows, std::int64_t columns) {
    const bool plain = matrix.rows_are_contiguous();
    if (!plain) std::swap(rows, columns);
    operation = plain ? 111 : 112;
    stride =
        rows == 1 ? columns : (plain ? matrix.row_step : matrix.column_step) / matrix.element_bytes;
  }

  int operation;
  long stride;
};

class Cblas final : public GemmLibrary {
 public:
  Cblas(const base::DynamicLibrary& file, std::string_view name, OarlockVersion version,
        std::string title)
      : GemmLibrary(name, version, std::move(title)) {
    if (!bind_blas(file, f32_, "cblas_sgemm") || !bind_blas(file, f64_, "cblas_dgemm")) {
      base::fail(ErrorCode::not_found,
                 "{} has no dnnl_version, and no cblas_sgemm and cblas_dgemm; unset "
                 "OARLOCK_CPU_LIBRARY, or set it to oneDNN, OpenBLAS or BLIS",
                 file.path());
    }
    if (!bind_blas(file, threads_, "openblas_get_num_threads")) {
      bind_blas(file, threads_, "bli_thread_get_num_threads");
    }
  }

  // The user has asked for it, so it gets all but what memory limits.
  std::optional<std::int64_t> least_side(DataType input) const override {
    return input == DataType::f32 || input == DataType::f64 ? std::optional(5) : std::nullopt;
  }

  bool multiply(const HostBatch& batch) const override {
    for (std::int64_t index = 0; index < batch.count; ++index) {
      const HostProduct product = batch.from(index, 1).first;
      product.c.type == DataType::f32 ? multiply(f32_, product) : multiply(f64_, product);
    }
    return true;
  }

 private:
  /// Sizes go in a whole register or stack slot, which suits 32-bit and 64-bit builds alike.
  template <class Real>
  using Gemm = void (*)(int order, int, int, long m, long n, long k, Real alpha, const void* a,
                        long, const void* b, long, Real beta, void* c, long);

  // A BLAS has one thread count for the whole process, which is the program's. Unless that is 1, it
  // gets pieces too small to share out. Each offset inside a piece stays within 32 bits.
  [[nodiscard]] ProductShape largest_piece(const HostProduct& product) const {
    const std::int64_t most = threads_ != nullptr && threads_() <= 1 ? 2048 : 64;
    const auto fit = [&](std::int64_t step) {
      return std::clamp<std::int64_t>(INT32_MAX / 4 / step, 1, most);
    };
    return {fit(std::max(product.c.row_step, product.a.row_step)), fit(product.b.column_step),
            fit(std::max(product.a.column_step, product.b.row_step))};
  }

  template <class Real>
  void multiply(Gemm<Real> gemm, const HostProduct& product) const {
    constexpr int row_major = 101;
    product.for_each_piece(largest_piece(product), [&](const HostProduct& piece) {
      const BlasMatrix c(piece.c, piece.m, piece.n), a(piece.a, piece.m, piece.k),
          b(piece.b, piece.k, piece.n);
      const NoFork no_fork;
      gemm(row_major, a.operation, b.operation, piece.m, piece.n, piece.k, 1, piece.a.data,
           a.stride, piece.b.data, b.stride, static_cast<Real>(piece.beta), piece.c.data, c.stride);
    });
  }

  Gemm<float> f32_ = nullptr;
  Gemm<double> f64_ = nullptr;
  int (*threads_)() = nullptr;
};

/// What each takes on an x86 processor that it does not know.
void refuse_fallback_kernels(const Processor& processor, std::string_view title,
                             std::string_view kernels) {
  const std::string name = base::lower(kernels);
  if (processor.kernels == &baseline_kernels || (name != "prescott" && name != "generic")) return;
  base::fail(ErrorCode::unsupported,
             "{} does not know this processor, and has taken its {} kernels; install a newer "
             "one, or unset OARLOCK_CPU_LIBRARY",
             title, kernels);
}

}  // namespace

std::unique_ptr<GemmLibrary> use_cblas(const base::DynamicLibrary& file,
                                       const Processor& processor) {
  const auto titled = [](std::string_view name, OarlockVersion version) {
    return base::format("{} {}.{}.{}", name, version.major, version.minor, version.patch);
  };
  if (const char* (*describe)() = nullptr; bind_blas(file, describe, "openblas_get_config")) {
    const OarlockVersion version = version_in(describe());
    if (const char* (*kernels)() = nullptr; bind_blas(file, kernels, "openblas_get_corename")) {
      refuse_fallback_kernels(processor, titled("OpenBLAS", version), kernels());
    }
    return std::make_unique<Cblas>(file, "openblas", version, titled("OpenBLAS", version));
  }
  if (const char* (*describe)() = nullptr; bind_blas(file, describe, "bli_info_get_version_str")) {
    const OarlockVersion version = version_in(describe());
    int (*design)() = nullptr;
    const char* (*name_of)(int) = nullptr;
    if (bind_blas(file, design, "bli_arch_query_id") &&
        bind_blas(file, name_of, "bli_arch_string")) {
      refuse_fallback_kernels(processor, titled("BLIS", version), name_of(design()));
    }
    return std::make_unique<Cblas>(file, "blis", version, titled("BLIS", version));
  }
  return std::make_unique<Cblas>(file, "", OarlockVersion{-1, 0, 0}, file.path());
}

}  // namespace oarlock::backend::cpu
