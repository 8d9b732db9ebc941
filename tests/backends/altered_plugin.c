/* The example plugin, with the alteration that ALTERATION names. */
#define oarlock_backend example_backend
#include "example_backend.c"
#undef oarlock_backend

static OarlockStatus fail_to_start(const char** library) {
  *library = "libvendor.so.1";
  return host->fail(OARLOCK_ERROR_NOT_FOUND, 0, "install the vendor's driver");
}

static int is(const char* alteration) {
  const char* chosen = getenv("ALTERATION");
  return chosen != NULL && strcmp(chosen, alteration) == 0;
}

static OarlockStatus never_allocates(void* device, uint64_t bytes, OarlockAllocation* allocation) {
  (void)device;
  (void)bytes;
  (void)allocation;
  abort();
}

static OarlockStatus has_gemm(int32_t index, OarlockFeature feature) {
  (void)index;
  return feature == OARLOCK_FEATURE_GEMM ? OARLOCK_OK : OARLOCK_DECLINED;
}

static OarlockStatus takes_f32(void* device, const OarlockBackendGemm* gemm) {
  (void)device;
  if (gemm->a->type != gemm->b->type) abort();
  if (gemm->a->type == OARLOCK_F32 && gemm->c->type == OARLOCK_F32) return OARLOCK_OK;
  return host->fail(OARLOCK_ERROR_UNSUPPORTED, 0, "only f32");
}

static float* first_of(const OarlockBackendMatrix* matrix) {
  return (float*)((char*)matrix->memory->allocation + matrix->memory->offset);
}

static OarlockStatus multiply_scalars(void* device, const OarlockWork* work,
                                      const OarlockBackendGemm* gemm) {
  (void)device;
  (void)work;
  if (gemm->m != 1 || gemm->n != 1 || gemm->k != 1) abort();
  *first_of(gemm->c) = *first_of(gemm->a) * *first_of(gemm->b);
  return OARLOCK_OK;
}

OARLOCK_API const OarlockBackend* oarlock_backend(const OarlockHost* runtime) {
  static struct {
    OarlockBackend table;
    unsigned char future_entries[4096];
  } grown;
  OarlockBackend* table = &grown.table;
  *table = *example_backend(runtime);
  table->name = "altered";
  if (is("no_table")) return NULL;
  if (is("no_read")) table->read = NULL;
  if (is("named_cpu")) table->name = "cpu";
  if (is("bad_name")) table->name = "My:Device";
  if (is("no_driver")) table->start = fail_to_start;
  if (is("too_short")) table->struct_size = offsetof(OarlockBackend, write);
  if (is("older")) {
    table->struct_size = offsetof(OarlockBackend, allocate_host);
    table->allocate_host = never_allocates;
    table->deallocate_host = deallocate;
  }
  if (is("single_gemm")) {
    table->struct_size = offsetof(OarlockBackend, describe_gemm);
    memset(&table->describe_gemm, 0xff, sizeof *table - table->struct_size);
    table->has_feature = has_gemm;
    table->check_gemm = takes_f32;
    table->gemm = multiply_scalars;
  }
  if (is("newer")) {
    table->struct_size = sizeof grown;
    memset(grown.future_entries, 0xff, sizeof grown.future_entries);
  }
  return table;
}
