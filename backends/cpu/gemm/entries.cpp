// The backend's entries for gemm.
#include "cpu/gemm/entries.hpp"

#include "common/entry.hpp"
#include "cpu/gemm/method.hpp"
#include "cpu/gemm/sharing.hpp"

namespace oarlock::backend::cpu {
namespace {

std::byte* address_of(const OarlockBackendMatrix* matrix) {
  const OarlockMemory& memory = *matrix->memory;
  return memory.host != nullptr ? static_cast<std::byte*>(memory.host)
                                : static_cast<std::byte*>(memory.allocation) + memory.offset;
}

/// No library takes mixed types, so a program that has only those is spared the megabytes of one.
const GemmLibrary* library_for(ProductTypes types) {
  return types.a == types.b ? LoadedLibrary::get().library.get() : nullptr;
}

bool describe_gemm(std::int32_t, OarlockDataType c, OarlockDataType a, OarlockDataType b,
                   OarlockBackendGemmInfo* info) {
  const ProductTypes types = product_types(c, a, b);
  if (!types.host_multiplies()) return false;
  const Method largest(Processor::host(), library_for(types), types, INT64_MAX, true);
  const GemmLibrary* library = largest.library();
  info->provider = library != nullptr ? library->title.c_str() : Processor::host().kernels->name;
  info->emulated = library == nullptr && largest.kernels().widens ? 1 : 0;
  return true;
}

void check_gemm(void*, const OarlockBackendGemm* gemm) {
  const ProductTypes types = product_types(gemm->c->type, gemm->a->type, gemm->b->type);
  types.require_host_multiplies();
  library_for(types);  // opens it at the call, and not while the work runs
}

void gemm_batch(void*, const OarlockWork* work, const OarlockBackendGemmBatch* batch) {
  const OarlockBackendGemm& gemm = *batch->first;
  const HostProduct first =
      host_product(gemm, address_of(gemm.c), address_of(gemm.a), address_of(gemm.b));
  multiply_on_threads(
      *work, Processor::host(), library_for(first.types()),
      {first, batch->count, batch->c_stride * first.c.element_bytes,
       batch->a_stride * first.a.element_bytes, batch->b_stride * first.b.element_bytes});
}

void gemm(void* device, const OarlockWork* work, const OarlockBackendGemm* gemm) {
  const OarlockBackendGemmBatch one{sizeof one, gemm, 1, 0, 0, 0};
  gemm_batch(device, work, &one);
}

}  // namespace

void require_gemm() {
  if (!LoadedLibrary::is_named()) return;
  const std::string& problem = LoadedLibrary::get().problem;
  if (!problem.empty()) throw Error(ErrorCode::unsupported, problem);
}

bool gemm_library_version(const char* library, OarlockVersion* version) {
  const GemmLibrary* loaded = LoadedLibrary::get().library.get();
  if (loaded == nullptr || loaded->name != library) return false;
  *version = loaded->version;
  return version->major >= 0;
}

void add_gemm(OarlockBackend& table) {
  table.describe_gemm = entry<&describe_gemm>;
  table.check_gemm = entry<&check_gemm>;
  table.gemm = entry<&gemm>;
  table.gemm_batch = entry<&gemm_batch>;
}

}  // namespace oarlock::backend::cpu
