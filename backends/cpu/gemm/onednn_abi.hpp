// What the backend uses of oneDNN's C API, versions 2 and 3, so that building does not need it.
// tests/backends checks these against its header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace oarlock::backend::cpu::dnnl {

inline constexpr int success = 0;
inline constexpr int f16 = 1, bf16 = 2, f32 = 3, s32 = 4, s8 = 5;
inline constexpr int engine_cpu = 1, scratchpad_from_user = 1, math_strict = 0;
inline constexpr unsigned stream_in_order = 1, runtime_sequential = 1, runtime_openmp = 2;
inline constexpr int query_implementation = 8, query_scratchpad = 136;
inline constexpr int arg_source = 1, arg_destination = 17, arg_weights = 33, arg_scratchpad = 80;
/// Each instruction set has the bits of those that it includes.
inline constexpr int isa_avx2 = 0x7, isa_avx512 = 0x27, isa_avx512_vnni = 0x67,
                     isa_avx512_bf16 = 0xe7, isa_amx = 0x3e7, isa_amx_f16 = 0x1fef;

struct Version {
  int major, minor, patch;
  const char* hash;
  unsigned cpu_runtime, gpu_runtime;
};

struct Argument {
  int role;
  void* memory;
};

using Dimensions = std::int64_t[12];

/// Version 2 has the caller hold these, and only the library looks inside. Version 3 has handles.
struct alignas(8) MemoryDescriptor2 {
  std::byte bytes[696];
};
struct alignas(8) MatmulDescriptor2 {
  std::byte bytes[2800];
};

struct Api {
  const Version* (*version)();
  int (*get_effective_cpu_isa)();
  int (*engine_create)(void** engine, int kind, std::size_t index);
  int (*stream_create)(void** stream, void* engine, unsigned flags);
  int (*stream_wait)(void* stream);
  int (*primitive_attr_create)(void** attributes);
  int (*primitive_attr_set_scratchpad_mode)(void* attributes, int mode);
  int (*primitive_attr_set_fpmath_mode)(void* attributes, int mode);
  int (*primitive_desc_query)(const void* descriptor, int what, int index, void* result);
  const void* (*primitive_desc_query_md)(const void* descriptor, int what, int index);
  int (*primitive_create)(void** primitive, const void* descriptor);
  int (*primitive_execute)(const void* primitive, void* stream, int count, const Argument* list);
  std::size_t (*memory_desc_get_size)(const void* descriptor);
  int (*memory_create)(void** memory, const void* descriptor, void* engine, void* data);
  int (*memory_set_data_handle)(void* memory, void* data);

  using Destroy = int (*)(void* object);
  Destroy engine_destroy, stream_destroy, primitive_attr_destroy, primitive_desc_destroy,
      primitive_destroy, memory_destroy;

  // Version 2.
  int (*memory_desc_init_by_strides)(void* descriptor, int rank, const Dimensions sizes, int type,
                                     const Dimensions strides);
  int (*matmul_desc_init)(void* matmul, const void* source, const void* weights, const void* bias,
                          const void* destination);
  int (*primitive_desc_create)(void** descriptor, const void* operation, const void* attributes,
                               void* engine, const void* hint);

  // Version 3.
  int (*memory_desc_create_with_strides)(void** descriptor, int rank, const Dimensions sizes,
                                         int type, const Dimensions strides);
  Destroy memory_desc_destroy;
  int (*matmul_primitive_desc_create)(void** descriptor, void* engine, const void* source,
                                      const void* weights, const void* bias,
                                      const void* destination, const void* attributes);
};

}  // namespace oarlock::backend::cpu::dnnl
