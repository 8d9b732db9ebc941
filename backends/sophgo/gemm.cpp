#include "sophgo/gemm.hpp"

#include <cstring>
#include <utility>
#include <vector>

#include "base/format.hpp"
#include "common/vendor_support.hpp"
#include "sophgo/runtime.hpp"

// On a BM1684X, bmcv ignores row strides and has no trustworthy product with a transposed a. Such
// matrices are rearranged through the host into the forms that it gets right.
namespace oarlock::backend::sophgo {
namespace {

struct Bmcv {
  OARLOCK_SYMBOLS(OARLOCK_BMCV_FUNCTIONS)

  Bmcv() {
    bind(open_beside(bmlib().folder, {.names = {"libbmcv.so.0", "libbmcv.so"},
                                      .remedy = "install libsophon in full, with bmcv"}));
  }
};

const Bmcv& bmcv() {
  static const Bmcv functions;
  return functions;
}

/// A matrix at an address on the chip.
struct Placed : StoredMatrix {
  std::uint64_t address;

  explicit Placed(const StoredMatrix& matrix)
      : StoredMatrix(matrix), address(address_of(matrix.memory)) {}

  [[nodiscard]] Descriptor view() const { return view_of(address, span_bytes()); }
  [[nodiscard]] int stride() const { return static_cast<int>(row_stride); }
  [[nodiscard]] std::int64_t row_bytes() const { return columns * element_bytes; }
  [[nodiscard]] std::uint64_t row_address(std::int64_t row) const {
    return address + row * row_stride * element_bytes;
  }
};

/// Room for a dense matrix of the same shape.
Placed blank_like(const OarlockWork* work, Placed matrix) {
  matrix.row_stride = matrix.columns;
  const OarlockMemory memory = workspace_of(work, matrix.span_bytes());
  matrix.address = address_of(&memory);
  return matrix;
}

/// A dense copy, which with `turn` has its transpose already applied.
Placed repack(const Tpu& tpu, const OarlockWork* work, const Placed& matrix, bool turn) {
  std::vector<std::byte> stored(matrix.span_bytes());
  tpu.fetch(stored.data(), matrix.address, stored.size());
  Placed packed = matrix;
  if (turn) {
    std::swap(packed.rows, packed.columns);
    packed.transpose = false;
  }
  packed = blank_like(work, packed);
  std::vector<std::byte> dense(packed.span_bytes());
  const std::int64_t size = matrix.element_bytes;
  const std::int64_t run = turn ? 1 : packed.columns;
  for (std::int64_t row = 0; row < packed.rows; ++row) {
    for (std::int64_t column = 0; column < packed.columns; column += run) {
      const std::int64_t from = turn ? column * matrix.row_stride + row : row * matrix.row_stride;
      std::memcpy(&dense[(row * packed.columns + column) * size], &stored[from * size], run * size);
    }
  }
  tpu.send(packed.address, dense.data(), dense.size());
  return packed;
}

void clear(const Tpu& tpu, const Placed& dense) {
  const std::byte zero{};
  if (tpu.set(dense.address, dense.span_bytes(), &zero, 1)) return;
  const std::vector<std::byte> zeros(dense.span_bytes());
  tpu.send(dense.address, zeros.data(), zeros.size());
}

/// Leaves the gaps between the rows of `to` alone.
void store(const Tpu& tpu, const Placed& to, const Placed& dense) {
  if (to.dense() && tpu.move(to.address, dense.address, to.span_bytes())) return;
  std::vector<std::byte> values(dense.span_bytes());
  tpu.fetch(values.data(), dense.address, values.size());
  for (std::int64_t row = 0; row < to.rows; ++row) {
    tpu.send(to.row_address(row), &values[row * to.row_bytes()], to.row_bytes());
  }
}

}  // namespace

void require_gemm(std::uint32_t chip) {
  if (chip != bm1684 && chip != bm1684x) {  // where it would report success and do nothing
    base::fail(ErrorCode::unsupported, "bmcv has gemm for BM1684 and BM1684X, not for chip {:#x}",
               chip);
  }
  bmcv();
}

UniformGemm gemm_types(std::uint32_t chip) {
  if (chip == bm1684x && bmcv().bmcv_gemm_ext) return {"bmcv", {OARLOCK_F32, OARLOCK_F16}};
  return {"bmcv", {OARLOCK_F32}};
}

void check_gemm(Tpu* tpu, const OarlockBackendGemm* gemm) {
  gemm_types(tpu->chip()).require(*gemm);
  StoredGemm(*gemm).require_under_2gib("bmcv");
}

void run_gemm(Tpu* tpu, const OarlockWork* work, const OarlockBackendGemm* gemm) {
  const StoredGemm stored(*gemm);
  const bool half = gemm->a->type == OARLOCK_F16, dense_only = tpu->chip() == bm1684x;
  const int m = static_cast<int>(gemm->m), n = static_cast<int>(gemm->n),
            k = static_cast<int>(gemm->k);
  const auto alpha = static_cast<float>(gemm->alpha), beta = static_cast<float>(gemm->beta);

  Placed a(stored.a), b(stored.b), c(stored.c);
  const Placed destination = c;
  const bool turn_a = dense_only && a.transpose && (!b.transpose || (half && m > 64));
  if (turn_a || (dense_only && !a.dense())) a = repack(*tpu, work, a, turn_a);
  if (dense_only && !b.dense()) b = repack(*tpu, work, b, false);
  if (beta == 0) {  // bmcv may read c all the same, and 0 times NaN is NaN
    if (half || !c.dense()) c = blank_like(work, c);
    clear(*tpu, c);
  } else if (dense_only && !c.dense()) {
    c = repack(*tpu, work, c, false);
  }

  Placed result = c;
  if (half) {
    // Its input and output are separate arguments, and nothing says that they may be one.
    const bool direct = destination.dense() && c.address != destination.address;
    result = direct ? destination : blank_like(work, c);
    tpu->check("bmcv_gemm_ext", bmcv().bmcv_gemm_ext(tpu->handle(), a.transpose, b.transpose, m, n,
                                                     k, alpha, a.view(), b.view(), beta, c.view(),
                                                     result.view(), float16_type, float16_type));
  } else {
    tpu->check("bmcv_gemm",
               bmcv().bmcv_gemm(tpu->handle(), a.transpose, b.transpose, m, n, k, alpha, a.view(),
                                a.stride(), b.view(), b.stride(), beta, c.view(), c.stride()));
  }
  if (result.address != destination.address) store(*tpu, destination, result);
}

}  // namespace oarlock::backend::sophgo
