#include "ascend/gemm.hpp"

#include <cmath>
#include <limits>
#include <utility>

#include "ascend/runtime.hpp"
#include "base/format.hpp"
#include "base/log.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend::ascend {
namespace {

constexpr std::int8_t keep_precision = 0, allow_lower_precision = 1;

struct Descriptors {
  OARLOCK_SYMBOLS(OARLOCK_ACLNN_BASE_FUNCTIONS)
};

struct Operators {
  OARLOCK_SYMBOLS(OARLOCK_ACLNN_OPERATOR_FUNCTIONS)
};

struct Zeroing {
  OARLOCK_SYMBOLS(OARLOCK_ACLNN_ZERO_FUNCTIONS)
};

struct Aclnn : Descriptors, Operators, Zeroing {
  Aclnn() {
    Descriptors::bind(open("libnnopbase.so"));
    try {
      Operators::bind(open("libopapi_nn.so"));
    } catch (const Error&) {  // before the operators were split
      Operators::bind(open("libopapi.so"));
    }
    try {
      Zeroing::bind(open_beside(acl().folder, {.names = {"libopapi_math.so", "libopapi.so"}}));
    } catch (const Error& error) {
      base::log(LogLevel::debug, "ascend: gemm will clear row by row: {}", error.what());
    }
  }

  static base::DynamicLibrary open(const char* name) {
    return open_beside(acl().folder,
                       {.names = {name}, .remedy = "install CANN's toolkit and kernel packages"});
  }
};

const Aclnn& aclnn() {
  static const Aclnn functions;
  return functions;
}

using Descriptor = std::unique_ptr<void, int (*)(const void*)>;

Descriptor owning(void* made, const char* call, const Symbol<int(const void*)>& destroy) {
  if (made == nullptr) base::fail(ErrorCode::vendor, "{} returned null", call);
  return {made, destroy.function};
}

Descriptor make_scalar(double value) {
  auto single = static_cast<float>(value);
  return owning(aclnn().aclCreateScalar(&single, float32_type), "aclCreateScalar",
                aclnn().aclDestroyScalar);
}

/// A transpose is a swap of strides. Storage must start on 32 bytes, so the rest is an offset.
Descriptor make_tensor(const StoredMatrix& matrix, OarlockDataType type) {
  std::int64_t shape[] = {matrix.rows, matrix.columns}, strides[] = {matrix.row_stride, 1};
  if (matrix.transpose) {
    std::swap(shape[0], shape[1]);
    std::swap(strides[0], strides[1]);
  }
  std::byte* data = pointer_to(matrix.memory);
  const auto lead = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(data) % 32);
  const std::int64_t offset = lead / matrix.element_bytes;
  const std::int64_t storage = offset + matrix.span_elements();
  const int element = type == OARLOCK_F32   ? float32_type
                      : type == OARLOCK_F16 ? float16_type
                                            : bfloat16_type;
  return owning(aclnn().aclCreateTensor(shape, 2, element, strides, offset, plain_format, &storage,
                                        1, data - lead),
                "aclCreateTensor", aclnn().aclDestroyTensor);
}

/// An executor is consumed by its launch. Only a repeatable one may be destroyed instead.
void abandon(void* executor) {
  if (aclnn().aclSetAclOpExecutorRepeatable && aclnn().aclDestroyAclOpExecutor &&
      succeeded(aclnn().aclSetAclOpExecutorRepeatable(executor))) {
    succeeded(aclnn().aclDestroyAclOpExecutor(executor));
  }
}

/// An operator's two calls: `plan` takes `operands` and sizes a workspace, and `launch` queues it.
template <class Plan, class... Operands>
void run_operator(const OarlockWork* work, const Plan& plan,
                  const Symbol<int(void*, std::uint64_t, void*, void*)>& launch,
                  Operands... operands) {
  std::uint64_t bytes = 0;
  void* executor = nullptr;
  must(plan, operands..., &bytes, &executor);
  OarlockMemory workspace{};
  try {
    workspace = workspace_of(work, bytes);
  } catch (...) {
    abandon(executor);
    throw;
  }
  must(launch, pointer_to(&workspace), bytes, executor, native_queue_of(work));
}

/// Only recent releases are known to leave c unread when beta is 0, and 0 times NaN is NaN.
void clear(const OarlockWork* work, const StoredMatrix& c, OarlockDataType type) {
  if (!c.dense() && aclnn().aclnnInplaceZero) {
    return run_operator(work, aclnn().aclnnInplaceZeroGetWorkspaceSize, aclnn().aclnnInplaceZero,
                        make_tensor(c, type).get());
  }
  const std::int64_t runs = c.dense() ? 1 : c.rows;
  const std::int64_t bytes = c.dense() ? c.span_bytes() : c.columns * c.element_bytes;
  for (std::int64_t run = 0; run < runs; ++run) {
    std::byte* start = pointer_to(c.memory) + run * c.row_stride * c.element_bytes;
    must(acl().aclrtMemsetAsync, start, bytes, 0, bytes, native_queue_of(work));
  }
}

}  // namespace

void require_gemm() {
  if (acl().chip.embedded) {
    base::fail(ErrorCode::unsupported, "aclnn has no matrix operators for {}", acl().chip.name);
  }
  aclnn();
}

void check_gemm(Npu*, const OarlockBackendGemm* gemm) {
  require_gemm();
  const Chip& chip = acl().chip;
  std::vector<OarlockDataType> types{OARLOCK_F32, OARLOCK_F16};
  if (chip.bf16) types.push_back(OARLOCK_BF16);
  require_gemm_type(*gemm, types, "aclnn");
  if (gemm->a->type == OARLOCK_F32 && !chip.exact_fp32_gemm && gemm->allow_reduced_precision == 0) {
    base::fail(ErrorCode::unsupported,
               "{} multiplies f32 matrices in f16; set allow_reduced_precision to accept that",
               chip.name);
  }
  for (const double factor : {gemm->alpha, gemm->beta}) {
    if (factor == 0 || !(std::abs(factor) <= std::numeric_limits<float>::epsilon())) continue;
    base::fail(ErrorCode::unsupported,
               "aclnn would take a factor of {} for 0; scale one of the matrices instead", factor);
  }
}

void run_gemm(Npu* npu, const OarlockWork* work, const OarlockBackendGemm* gemm) {
  const Bound bound(npu);
  const StoredGemm stored(*gemm);
  const OarlockDataType type = gemm->a->type;
  if (gemm->beta == 0) clear(work, stored.c, type);
  const Descriptor c = make_tensor(stored.c, type), a = make_tensor(stored.a, type),
                   b = make_tensor(stored.b, type);
  const Descriptor alpha = make_scalar(gemm->alpha), beta = make_scalar(gemm->beta);
  const bool reduced = type == OARLOCK_F32 && gemm->allow_reduced_precision != 0;
  run_operator(work, aclnn().aclnnInplaceAddmmGetWorkspaceSize, aclnn().aclnnInplaceAddmm, c.get(),
               a.get(), b.get(), beta.get(), alpha.get(),
               reduced ? allow_lower_precision : keep_precision);
}

}  // namespace oarlock::backend::ascend
