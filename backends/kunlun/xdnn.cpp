#include "kunlun/xdnn.hpp"

#include <string_view>

#include "base/format.hpp"
#include "base/text.hpp"
#include "common/vendor_support.hpp"
#include "kunlun/addon.hpp"
#include "kunlun/xdnn/addon.h"

namespace oarlock::backend::kunlun {
namespace {

constexpr int not_implemented = 4;

constexpr StatusMeaning xdnn_statuses[] = {
    {1, ErrorCode::vendor, "invalid argument"},
    {2, ErrorCode::vendor, "a call into the runtime failed"},
    {3, ErrorCode::out_of_memory, "not enough scratch memory; raise XPUAPI_DEFAULT_SIZE"},
    {not_implemented, ErrorCode::unsupported, "not implemented for this type on this chip"},
};

const OarlockXdnn& xdnn(std::string_view library = "xdnn") {
  if (library != "xdnn") {
    base::fail(ErrorCode::not_found, "there is no library {}; kunlun has xdnn",
               base::quoted(library));
  }
  static const OarlockXdnn* const addon =
      load_addon<OarlockXdnn>("oarlock_xdnn", "OARLOCK_XDNN_LIBRARY", "XDNN");
  return *addon;
}

UniformGemm gemm_types() {
  UniformGemm found{"XDNN", {}};
  if (xdnn().gemm_f32 != nullptr || xdnn().gemm_f32_quantized != nullptr) {
    found.types.push_back(OARLOCK_F32);
  }
  if (xdnn().gemm_f16 != nullptr) found.types.push_back(OARLOCK_F16);
  return found;
}

}  // namespace

void require_gemm() {
  if (xdnn().gemm_f32 == nullptr && xdnn().gemm_f32_quantized == nullptr &&
      xdnn().gemm_f16 == nullptr) {
    base::fail(ErrorCode::unsupported,
               "the XDNN that the add-on was built against has no fc_fusion; use a newer SDK");
  }
}

bool describe_gemm(std::int32_t /*index*/, OarlockDataType c, OarlockDataType a, OarlockDataType b,
                   OarlockBackendGemmInfo* info) {
  return gemm_types().describe(c, a, b, info);
}

void check_gemm(Xpu*, const OarlockBackendGemm* gemm) {
  gemm_types().require(*gemm);
  if (gemm->a->type == OARLOCK_F32 && xdnn().gemm_f32 == nullptr &&
      gemm->allow_reduced_precision == 0) {
    base::fail(ErrorCode::unsupported,
               "this XDNN multiplies f32 matrices as 16-bit integers; set allow_reduced_precision "
               "to accept that");
  }
  StoredGemm(*gemm).require_under_2gib("XDNN");  // older releases count in int
}

void run_gemm(Xpu* xpu, const OarlockWork* work, const OarlockBackendGemm* gemm) {
  const Bound bound(xpu);
  void* context = handle_of(work, "xdnn");
  const StoredGemm stored(*gemm);
  const auto count = [](std::int64_t value) { return static_cast<std::int32_t>(value); };
  const OarlockXdnnProduct product{.a = pointer_to(stored.a.memory),
                                   .b = pointer_to(stored.b.memory),
                                   .c = pointer_to(stored.c.memory),
                                   .m = count(gemm->m),
                                   .n = count(gemm->n),
                                   .k = count(gemm->k),
                                   .a_stride = count(stored.a.row_stride),
                                   .b_stride = count(stored.b.row_stride),
                                   .c_stride = count(stored.c.row_stride),
                                   .transpose_a = stored.a.transpose,
                                   .transpose_b = stored.b.transpose,
                                   .alpha = static_cast<float>(gemm->alpha),
                                   .beta = static_cast<float>(gemm->beta)};
  const auto attempt = [&](OarlockXdnnGemm multiply) {
    return multiply != nullptr ? multiply(context, &product) : not_implemented;
  };
  const bool single = gemm->a->type == OARLOCK_F32;
  int status = attempt(single ? xdnn().gemm_f32 : xdnn().gemm_f16);
  if (status == not_implemented && single && gemm->allow_reduced_precision != 0) {
    status = attempt(xdnn().gemm_f32_quantized);
  }
  if (status != 0) throw_status("fc_fusion", status, meaning_of(xdnn_statuses, status));
}

void create_handle(Xpu* xpu, VendorQueue*, const char* library, void** handle) {
  const Bound bound(xpu);
  *handle = xdnn(library).create_context();
  if (*handle == nullptr) base::fail(ErrorCode::vendor, "XDNN's create_context returned null");
}

void destroy_handle(Xpu* xpu, const char* library, void* handle) {
  const Bound bound(xpu);
  xdnn(library).destroy_context(handle);
}

void prepare_handle(Xpu*, const OarlockWork*, VendorQueue* queue, const char* library, void* handle,
                    std::int32_t) {
  xdnn(library).set_stream(handle, queue->native);
}

}  // namespace oarlock::backend::kunlun
