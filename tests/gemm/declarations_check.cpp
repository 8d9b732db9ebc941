// Compiles only if backends/cpu/gemm/onednn_abi.hpp agrees with the header of oneDNN 2 or 3.
#include <dnnl.h>

#include <type_traits>

#include "cpu/gemm/onednn_abi.hpp"

namespace oarlock::backend::cpu::dnnl {

// We hold every object as an untyped pointer, and every enumeration as an int.
template <class T>
using Passed =
    std::conditional_t<std::is_pointer_v<T>, void*, std::conditional_t<std::is_enum_v<T>, int, T>>;

template <class Result, class... Params>
auto as_passed(Result (*)(Params...)) -> Passed<Result> (*)(Passed<Params>...);

#define SAME_CALL(name) \
  static_assert(std::is_same_v<decltype(as_passed(&dnnl_##name)), decltype(as_passed(Api{}.name))>)

SAME_CALL(version);
SAME_CALL(get_effective_cpu_isa);
SAME_CALL(engine_create);
SAME_CALL(engine_destroy);
SAME_CALL(stream_create);
SAME_CALL(stream_wait);
SAME_CALL(stream_destroy);
SAME_CALL(primitive_attr_create);
SAME_CALL(primitive_attr_set_scratchpad_mode);
SAME_CALL(primitive_attr_set_fpmath_mode);
SAME_CALL(primitive_attr_destroy);
SAME_CALL(primitive_desc_query);
SAME_CALL(primitive_desc_query_md);
SAME_CALL(primitive_desc_destroy);
SAME_CALL(primitive_create);
SAME_CALL(primitive_execute);
SAME_CALL(primitive_destroy);
SAME_CALL(memory_desc_get_size);
SAME_CALL(memory_create);
SAME_CALL(memory_set_data_handle);
SAME_CALL(memory_destroy);

#if DNNL_VERSION_MAJOR == 2
SAME_CALL(memory_desc_init_by_strides);
SAME_CALL(matmul_desc_init);
SAME_CALL(primitive_desc_create);
static_assert(sizeof(MemoryDescriptor2) == sizeof(dnnl_memory_desc_t));
static_assert(sizeof(MatmulDescriptor2) == sizeof(dnnl_matmul_desc_t));
static_assert(isa_amx == dnnl_cpu_isa_avx512_core_amx);
#else
SAME_CALL(memory_desc_create_with_strides);
SAME_CALL(memory_desc_destroy);
SAME_CALL(matmul_primitive_desc_create);
static_assert((isa_amx & dnnl_cpu_isa_avx512_core_amx) == isa_amx);
static_assert((isa_amx & dnnl_cpu_isa_avx512_core_fp16) != isa_amx);
static_assert(isa_amx_f16 == dnnl_cpu_isa_avx512_core_amx_fp16);
#endif

static_assert(success == dnnl_success && engine_cpu == dnnl_cpu);
static_assert(f16 == dnnl_f16 && bf16 == dnnl_bf16 && f32 == dnnl_f32);
static_assert(s32 == dnnl_s32 && s8 == dnnl_s8);
static_assert(scratchpad_from_user == dnnl_scratchpad_mode_user);
static_assert(math_strict == dnnl_fpmath_mode_strict && stream_in_order == dnnl_stream_in_order);
static_assert(runtime_sequential == DNNL_RUNTIME_SEQ && runtime_openmp == DNNL_RUNTIME_OMP);
static_assert(query_implementation == dnnl_query_impl_info_str);
static_assert(query_scratchpad == dnnl_query_scratchpad_md);
static_assert(arg_source == DNNL_ARG_SRC && arg_weights == DNNL_ARG_WEIGHTS);
static_assert(arg_destination == DNNL_ARG_DST && arg_scratchpad == DNNL_ARG_SCRATCHPAD);
static_assert(isa_avx2 == dnnl_cpu_isa_avx2 && isa_avx512 == dnnl_cpu_isa_avx512_core);
static_assert(isa_avx512_vnni == dnnl_cpu_isa_avx512_core_vnni);
static_assert(isa_avx512_bf16 == dnnl_cpu_isa_avx512_core_bf16);
static_assert(sizeof(Dimensions) == sizeof(dnnl_dims_t));
static_assert(sizeof(Argument) == sizeof(dnnl_exec_arg_t));
static_assert(offsetof(Argument, memory) == offsetof(dnnl_exec_arg_t, memory));
static_assert(offsetof(Version, cpu_runtime) == offsetof(dnnl_version_t, cpu_runtime));

}  // namespace oarlock::backend::cpu::dnnl
