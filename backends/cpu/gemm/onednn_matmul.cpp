#include "cpu/gemm/onednn_matmul.hpp"

#include <string_view>

namespace oarlock::backend::cpu::dnnl {
namespace {

int type_of(DataType type) {
  switch (type) {
    case DataType::f16:
      return f16;
    case DataType::bf16:
      return bf16;
    case DataType::i8:
      return s8;
    case DataType::i32:
      return s32;
    default:
      return f32;
  }
}

}  // namespace

bool Layout::fits() const {
  constexpr std::int64_t most = INT32_MAX / sizeof(float);
  return strides[0] <= most / sizes[0] && strides[1] <= most / sizes[1] &&
         strides[2] <= most / sizes[2];
}

Layouts layouts_of(const HostBatch& batch) {
  const auto layout = [&](const HostMatrix& matrix, std::int64_t rows, std::int64_t columns,
                          std::int64_t step) {
    const std::int64_t bytes = matrix.element_bytes;
    const bool single = batch.count == 1 || step == 0;
    return Layout{{single ? 1 : batch.count, rows, columns},
                  {single ? rows * columns : step / bytes, matrix.row_step / bytes,
                   matrix.column_step / bytes},
                  type_of(matrix.type)};
  };
  const HostProduct& first = batch.first;
  return {layout(first.a, first.m, first.k, batch.a_step),
          layout(first.b, first.k, first.n, batch.b_step),
          layout(first.c, first.m, first.n, batch.c_step)};
}

Matmul::Matmul(const Api& api, void* engine, const void* attributes, const Layouts& layouts)
    : layouts(layouts), api_(api) {
  std::array<MemoryDescriptor2, 3> held;
  std::array<const void*, 4> described{};
  for (std::size_t side = 0; side < layouts.size(); ++side) {
    described[side] = describe(layouts[side], held[side]);
    if (described[side] == nullptr) return;
  }
  const void* descriptor = describe_matmul(engine, attributes, described);
  if (descriptor == nullptr || !has_fast_kernels(descriptor)) return;
  described[3] = api.primitive_desc_query_md(descriptor, query_scratchpad, 0);
  scratchpad_bytes = described[3] != nullptr ? api.memory_desc_get_size(described[3]) : 0;
  for (int index = 0; index < argument_count(); ++index) {
    arguments_[index].memory =
        keep(make(api.memory_destroy, api.memory_create, described[index], engine, nullptr));
    if (arguments_[index].memory == nullptr) return;
  }
  stream_ = keep(make(api.stream_destroy, api.stream_create, engine, stream_in_order));
  if (stream_ == nullptr) return;
  primitive_ = keep(make(api.primitive_destroy, api.primitive_create, descriptor));
}

bool Matmul::run(const HostProduct& first, std::byte* scratchpad) const {
  const std::array data{first.a.data, first.b.data, first.c.data, scratchpad};
  for (int index = 0; index < argument_count(); ++index) {
    if (api_.memory_set_data_handle(arguments_[index].memory, data[index]) != success) return false;
  }
  return api_.primitive_execute(primitive_, stream_, argument_count(), arguments_.data()) ==
             success &&
         api_.stream_wait(stream_) == success;
}

const void* Matmul::describe(const Layout& layout, MemoryDescriptor2& held) {
  const int rank = layouts[2].sizes[0] == 1 ? 2 : 3;
  Dimensions sizes{}, strides{};
  std::copy(layout.sizes.end() - rank, layout.sizes.end(), sizes);
  std::copy(layout.strides.end() - rank, layout.strides.end(), strides);
  if (api_.memory_desc_create_with_strides != nullptr) {
    return keep(make(api_.memory_desc_destroy, api_.memory_desc_create_with_strides, rank, +sizes,
                     layout.type, +strides));
  }
  const int status = api_.memory_desc_init_by_strides(&held, rank, sizes, layout.type, strides);
  return status == success ? &held : nullptr;
}

const void* Matmul::describe_matmul(void* engine, const void* attributes,
                                    const std::array<const void*, 4>& sides) {
  if (api_.matmul_primitive_desc_create != nullptr) {
    return keep(make(api_.primitive_desc_destroy, api_.matmul_primitive_desc_create, engine,
                     sides[0], sides[1], nullptr, sides[2], attributes));
  }
  MatmulDescriptor2 matmul;
  if (api_.matmul_desc_init(&matmul, sides[0], sides[1], nullptr, sides[2]) != success) {
    return nullptr;
  }
  return keep(make(api_.primitive_desc_destroy, api_.primitive_desc_create, &matmul, attributes,
                   engine, nullptr));
}

// oneDNN takes nearly anything, in the end with plain loops. Its older gemm is tuned for f32 alone.
bool Matmul::has_fast_kernels(const void* descriptor) const {
  const char* name = "";
  api_.primitive_desc_query(descriptor, query_implementation, 0, &name);
  return std::string_view(name).starts_with("brg") ||
         (std::string_view(name).starts_with("gemm:jit") && layouts[0].type == f32);
}

}  // namespace oarlock::backend::cpu::dnnl
