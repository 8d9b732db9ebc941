#include "ascend/gemm.hpp"

#include <cmath>
#include <limits>

#include "ascend/aclnn.hpp"
#include "ascend/clear.hpp"
#include "ascend/runtime.hpp"
#include "base/format.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend::ascend {
namespace {

constexpr std::int8_t keep_precision = 0, allow_lower_precision = 1;

struct Operators {
  OARLOCK_SYMBOLS(OARLOCK_ACLNN_OPERATOR_FUNCTIONS)
};

struct Aclnn : Operators {
  Aclnn() {
    descriptors();
    try {
      bind(open_aclnn({"libopapi_nn.so"}));
    } catch (const Error&) {  // before the operators were split
      bind(open_aclnn({"libopapi.so"}));
    }
    const OarlockVersion cann = cann_version();
    may_read_c = cann.major < 8 || (cann.major == 8 && cann.minor < 5);
  }

  /// Even when beta is 0. Only CANN 8.5 and later are known not to.
  bool may_read_c = true;
};

const Aclnn& aclnn() {
  static const Aclnn functions;
  return functions;
}

Descriptor make_scalar(double value) {
  auto single = static_cast<float>(value);
  return owning(descriptors().aclCreateScalar(&single, float32_type), "aclCreateScalar",
                descriptors().aclDestroyScalar);
}

/// A transpose is a swap of strides. Storage must start on 32 bytes, so the rest is an offset.
Descriptor make_tensor(const StoredMatrix& matrix) {
  const auto [shape, strides] = matrix.as_tensor(matrix.transpose);
  const int skipped = matrix.count == 1 ? 1 : 0;
  std::byte* data = pointer_to(matrix.memory);
  const auto lead = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(data) % 32);
  const std::int64_t offset = lead / matrix.element_bytes;
  const std::int64_t storage = offset + matrix.span_elements();
  const int element = matrix.type == OARLOCK_F32   ? float32_type
                      : matrix.type == OARLOCK_F16 ? float16_type
                                                   : bfloat16_type;
  return owning(
      descriptors().aclCreateTensor(&shape[skipped], 3 - skipped, element, &strides[skipped],
                                    offset, plain_format, &storage, 1, data - lead),
      "aclCreateTensor", descriptors().aclDestroyTensor);
}

void multiply(const Npu* npu, const OarlockWork* work, const StoredGemm& gemm) {
  const Aclnn& api = aclnn();
  const Bound bound(npu);
  const Descriptor c = make_tensor(gemm.c), a = make_tensor(gemm.a), b = make_tensor(gemm.b);
  if (gemm.beta == 0 && api.may_read_c) {  // and 0 times NaN is NaN
    zero_tensor(work, c);
  }
  const Descriptor alpha = make_scalar(gemm.alpha), beta = make_scalar(gemm.beta);
  const bool reduced = gemm.a.type == OARLOCK_F32 && gemm.allow_reduced_precision;
  const bool single = gemm.c.count == 1;
  run_operator(
      work,
      single ? api.aclnnInplaceAddmmGetWorkspaceSize : api.aclnnInplaceBaddbmmGetWorkspaceSize,
      single ? api.aclnnInplaceAddmm : api.aclnnInplaceBaddbmm, c.get(), a.get(), b.get(),
      beta.get(), alpha.get(), reduced ? allow_lower_precision : keep_precision);
}

UniformGemm gemm_types() {
  if (acl().chip.bf16) return {"aclnn", {OARLOCK_F32, OARLOCK_F16, OARLOCK_BF16}};
  return {"aclnn", {OARLOCK_F32, OARLOCK_F16}};
}

}  // namespace

void require_gemm() {
  if (acl().chip.embedded) {
    base::fail(ErrorCode::unsupported, "aclnn has no matrix operators for {}", acl().chip.name);
  }
  aclnn();
}

bool describe_gemm(std::int32_t /*index*/, OarlockDataType c, OarlockDataType a, OarlockDataType b,
                   OarlockBackendGemmInfo* info) {
  return gemm_types().describe(c, a, b, info);
}

void check_gemm(Npu*, const OarlockBackendGemm* gemm) {
  gemm_types().require(*gemm);
  const Chip& chip = acl().chip;
  if (gemm->a->type == OARLOCK_F32 && !chip.exact_fp32_gemm && gemm->allow_reduced_precision == 0) {
    base::fail(ErrorCode::unsupported,
               "{} multiplies f32 matrices in f16; set allow_reduced_precision to accept that",
               chip.name);
  }
  if (gemm->beta == 0 && aclnn().may_read_c && !can_zero_tensors()) {
    base::fail(ErrorCode::unsupported,
               "with a beta of 0, CANN before 8.5 needs aclnnInplaceZero, which this one lacks; "
               "install a newer CANN, or zero c and give a beta of 1");
  }
  for (const double factor : {gemm->alpha, gemm->beta}) {
    const bool tiny = std::abs(static_cast<float>(factor)) <= std::numeric_limits<float>::epsilon();
    if (factor == 0 || !tiny) continue;
    base::fail(ErrorCode::unsupported,
               "aclnn would take a factor of {} for 0; scale one of the matrices instead", factor);
  }
}

void run_gemm(Npu* npu, const OarlockWork* work, const OarlockBackendGemm* gemm) {
  multiply(npu, work, StoredGemm(*gemm));
}

bool run_gemm_batch(Npu* npu, const OarlockWork* work, const OarlockBackendGemmBatch* batch) {
  const StoredGemm gemm(*batch);
  // The operator does not broadcast in place.
  if (!aclnn().aclnnInplaceBaddbmm || gemm.shares_an_input()) return false;
  multiply(npu, work, gemm);
  return true;
}

}  // namespace oarlock::backend::ascend
