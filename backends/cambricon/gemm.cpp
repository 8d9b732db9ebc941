#include "cambricon/gemm.hpp"

#include "base/format.hpp"
#include "cambricon/libraries.hpp"
#include "cambricon/product.hpp"
#include "cambricon/proven_forms.hpp"
#include "cambricon/runtime.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend::cambricon {
namespace {

UniformGemm gemm_types(bool chip_has_bf16) {
  const OarlockVersion version = handle_library("cnnl").version;
  if (chip_has_bf16 && (version.major > 1 || version.minor >= 20)) {
    return {"CNNL", {OARLOCK_F32, OARLOCK_F16, OARLOCK_BF16}};
  }
  return {"CNNL", {OARLOCK_F32, OARLOCK_F16}};
}

bool counts_in_32_bits() {
  return handle_library("cnnl").version.major == 1 || !cnnl().cnnlSetTensorDescriptorEx_v2;
}

/// CNNL is not known to honour beta together with strides.
bool needs_packing(Mlu& mlu, const StoredGemm& gemm) {
  return !gemm.dense() && (gemm.beta != 0 || !proven_forms(mlu).strided);
}

/// Queues a copy between two sides of one shape.
void copy_side(Mlu& mlu, const OarlockWork* work, const StoredMatrix& to,
               const StoredMatrix& from) {
  const std::uint64_t size = to.element_bytes;
  const auto copy_rows = [&](std::int64_t matrix, std::int64_t row, std::uint64_t rows) {
    OarlockMemory destination = *to.memory, source = *from.memory;
    const auto advance = [&](OarlockMemory& memory, const StoredMatrix& side) {
      const std::int64_t bytes = (matrix * side.batch_stride + row * side.row_stride) * size;
      memory.offset += bytes;
      if (memory.host != nullptr) memory.host = pointer_at(memory.host, bytes);
    };
    advance(destination, to);
    advance(source, from);
    const OarlockCopy copy{sizeof copy,           &destination, &source,
                           to.columns * size,     rows,         to.row_stride * size,
                           from.row_stride * size};
    return mlu.copy(work, &copy);
  };
  for (std::int64_t matrix = 0; matrix < to.count; ++matrix) {
    if (copy_rows(matrix, 0, to.rows)) continue;
    for (std::int64_t row = 0; row < to.rows; ++row) {
      if (copy_rows(matrix, row, 1)) continue;
      base::fail(ErrorCode::unsupported,
                 "CNRT cannot queue the copy that this strided gemm needs; give dense matrices");
    }
  }
}

void call_cnnl(const OarlockWork* work, const StoredGemm& gemm) {
  const Product product(handle_of(work, "cnnl"), gemm);
  const OarlockMemory workspace = workspace_of(work, product.workspace_bytes());
  product.launch(pointer_to(&workspace));
}

/// Each side that has gaps takes a dense place in the workspace.
void multiply_packed(Mlu& mlu, const OarlockWork* work, const StoredGemm& gemm) {
  StoredGemm packed = gemm;
  const auto pack = [&](StoredMatrix& side, OarlockMemory& place, bool is_read) {
    if (side.dense()) return;
    const StoredMatrix given = side;
    side.row_stride = side.columns;
    side.batch_stride = side.count == 1 ? 0 : side.rows * side.columns;
    place = workspace_of(work, side.span_bytes());
    side.memory = &place;
    if (is_read) copy_side(mlu, work, side, given);
  };
  OarlockMemory c{}, a{}, b{};
  pack(packed.c, c, gemm.beta != 0);
  pack(packed.a, a, true);
  pack(packed.b, b, true);
  call_cnnl(work, packed);
  if (!gemm.c.dense()) copy_side(mlu, work, gemm.c, packed.c);
}

void multiply(Mlu& mlu, const OarlockWork* work, const StoredGemm& gemm) {
  const Bound bound(&mlu);
  if (needs_packing(mlu, gemm)) return multiply_packed(mlu, work, gemm);
  call_cnnl(work, gemm);
}

}  // namespace

void require_gemm() { cnnl(); }

bool describe_gemm(std::int32_t index, OarlockDataType c, OarlockDataType a, OarlockDataType b,
                   OarlockBackendGemmInfo* info) {
  return gemm_types(attribute_of(index, attribute::bf16) != 0).describe(c, a, b, info);
}

void check_gemm(Mlu* mlu, const OarlockBackendGemm* gemm) {
  gemm_types(mlu->has_bf16()).require(*gemm);
  if (gemm->c->type != OARLOCK_F32 && gemm->allow_reduced_precision == 0 &&
      !cnnl().cnnlSetTensorDescriptorOnchipDataType) {
    base::fail(ErrorCode::unsupported,
               "this CNNL cannot be told to sum {} in f32; set allow_reduced_precision to accept "
               "narrower sums",
               name_of(gemm->c->type));
  }
  if (counts_in_32_bits()) StoredGemm(*gemm).require_under_2gib("CNNL");
  if (!proven_forms(*mlu).dense) {
    base::fail(ErrorCode::unsupported,
               "{} got a known product wrong, so its settings are not the ones that oarlock "
               "knows; call it through Task::handle(\"cnnl\"), and report this",
               handle_library("cnnl").file.path());
  }
}

void run_gemm(Mlu* mlu, const OarlockWork* work, const OarlockBackendGemm* gemm) {
  multiply(*mlu, work, StoredGemm(*gemm));
}

bool run_gemm_batch(Mlu* mlu, const OarlockWork* work, const OarlockBackendGemmBatch* batch) {
  const StoredGemm gemm(*batch);
  if (counts_in_32_bits() && !gemm.under_2gib()) return false;
  // CNNL takes the size of the batch from its inputs.
  if (gemm.a.count == 1 && gemm.b.count == 1) return false;
  const bool packs = needs_packing(*mlu, gemm);
  if ((packs || gemm.dense()) && !proven_forms(*mlu).dense_batch) return false;
  // Matrices that overlap could take any amount of memory once they are apart.
  const auto grows = [](const StoredMatrix& side) {
    return side.rows * side.columns > side.span_elements() / side.count;
  };
  if (packs && (grows(gemm.a) || grows(gemm.b))) return false;
  multiply(*mlu, work, gemm);
  return true;
}

}  // namespace oarlock::backend::cambricon
