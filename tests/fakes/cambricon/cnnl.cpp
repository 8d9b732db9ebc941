// CNNL's handles, descriptors and matrix products, and mluOp's handles.
#include <algorithm>
#include <array>
#include <cstring>

#include "fakes/cambricon/common.hpp"

namespace fake::cambricon {
namespace {

constexpr Library cnnl = {"cambricon",
                          {.invalid_value = 3,
                           .invalid_handle = 3,
                           .invalid_device = 3,
                           .no_context = 1,
                           .wrong_context = 6,
                           .out_of_memory = 2,
                           .unsupported = 7,
                           .failed = 4,
                           .lost = 6,
                           .forked = 1,
                           .exited = 1},
                          enter};

enum Attribute {
  compute_type = 0,
  transpose_a = 3,
  transpose_b = 4,
  allow_tf32 = 10,
  use_beta = 11,
  use_strides = 13
};

struct CnnlHandle : QueueBinding {};
struct MluOpHandle : QueueBinding {};

struct TensorDescriptor : Object {
  Type type = Type::f32, on_chip = Type::f32;
  std::vector<std::int64_t> shape, strides;
};

struct MatMulDescriptor : Object {
  std::array<int, 14> attributes = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, /*allow_tf32=*/1};
};

struct Choice : Object {
  std::int64_t workspace_bytes = -1;  // until a heuristic has filled it in
};
struct Algorithm : Choice {};
struct Heuristic : Choice {};

struct Operand {
  void* descriptor;
  const void* data = nullptr;
};

Type cnnl_type(int number) {
  switch (number) {
    case 1:
      return Type::f16;
    case 2:
      return Type::f32;
    case 3:
      return Type::i8;
    case 4:
      return Type::i16;
    case 6:
      return Type::i32;
    case 7:
    case 8:
      return Type::u8;
    case 9:
      return Type::i64;
    case 14:
      return Type::f64;
    case 17:
      if (fake_generation < 614) decline(codes().invalid_value);
      return Type::bf16;
    default:
      refuse(codes().invalid_value, "type %d is unknown", number);
  }
}

std::vector<std::int64_t> dense_strides(const std::vector<std::int64_t>& shape) {
  std::vector<std::int64_t> strides(shape.size(), 1);
  for (std::size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

template <class Int>
int describe(const char* name, void* handle, int layout, int type, int rank, const Int* shape,
             const Int* strides) {
  return cnnl(name, [&] {
    auto& tensor = find<TensorDescriptor>(handle);
    require(layout == 4 && rank >= 1 && rank <= 8 && shape != nullptr,
            "a tensor needs the array layout and a rank of 1 to 8");
    if (fake_generation < 614 && !tensor.shape.empty())
      violation("setting a descriptor twice leaks");
    // Whether an earlier on-chip type survives this is unknown.
    tensor.type = tensor.on_chip = cnnl_type(type);
    tensor.shape.assign(shape, shape + rank);
    tensor.strides = dense_strides(tensor.shape);
    if (strides != nullptr) tensor.strides.assign(strides, strides + rank);
  });
}

struct Shaped {
  Matrix matrix;
  std::int64_t rows, columns, batch;
  Type on_chip;
};

Shaped shaped(const Operand& operand, const MatMulDescriptor& operation, bool batched,
              bool transposed) {
  const auto& tensor = find<TensorDescriptor>(operand.descriptor);
  const std::size_t rank = tensor.shape.size();
  require(rank == 2 || (batched && rank == 3), "a tensor has the wrong rank");
  const auto strides =
      operation.attributes[use_strides] != 0 ? tensor.strides : dense_strides(tensor.shape);
  const std::int64_t batch = rank == 3 ? tensor.shape[0] : 1;
  const Matrix stored = {operand.data, tensor.type, strides[rank - 2], strides[rank - 1],
                         batch > 1 ? strides[0] : 0};
  const std::int64_t extent = std::max(tensor.shape[rank - 2] * stored.row_step,
                                       tensor.shape[rank - 1] * stored.column_step);
  if (fake_generation < 614 && extent * size_of(tensor.type) >= 2 * gib) {
    decline(codes().unsupported);
  }
  return {stored.transposed(transposed), tensor.shape[rank - (transposed ? 1 : 2)],
          tensor.shape[rank - (transposed ? 2 : 1)], batch, tensor.on_chip};
}

Gemm product_of(void* descriptor, bool batched, const Operand& a_operand, const Operand& b_operand,
                const Operand& c_operand, const Operand& d_operand) {
  const auto& operation = find<MatMulDescriptor>(descriptor);
  const auto transposes = [&](Attribute which) {
    return operation.attributes[use_strides] == 0 && operation.attributes[which] != 0;
  };
  const Shaped a = shaped(a_operand, operation, batched, transposes(transpose_a));
  const Shaped b = shaped(b_operand, operation, batched, transposes(transpose_b));
  const Shaped c = shaped(c_operand, operation, batched, false);
  const Shaped d = shaped(d_operand, operation, batched, false);
  require(a.rows == d.rows && b.columns == d.columns && a.columns == b.rows && c.rows == d.rows &&
              c.columns == d.columns && (a.batch == 1 || a.batch == d.batch) &&
              (b.batch == 1 || b.batch == d.batch) && (a.batch == d.batch || b.batch == d.batch),
          "the shapes do not agree");
  require(c.matrix.column_step == 1 && d.matrix.column_step == 1, "c's last stride must be 1");
  const Type in = a.matrix.type, result = d.matrix.type;
  if (in != b.matrix.type || (result != in && result != Type::f32) ||
      (in != Type::f32 && in != Type::f16 && (in != Type::bf16 || isa() < 500))) {
    decline(codes().unsupported);
  }
  require(in == Type::f32 || operation.attributes[compute_type] == 2,
          "16-bit inputs need the compute type float");
  require(d.on_chip == result || d.on_chip == Type::f32,
          "the result's on-chip type must be its own type or float");
  // Whether the compute type alone widens the sums is unknown.
  const bool wide_sums = c.on_chip == Type::f32 && d.on_chip == Type::f32;
  return {.m = d.rows,
          .n = d.columns,
          .k = a.columns,
          .batch = d.batch,
          .a = a.matrix,
          .b = b.matrix,
          .c = c.matrix,
          .d = d.matrix,
          .input_bits = operation.attributes[allow_tf32] != 0 ? tf32_bits : 0,
          .narrow_sums = in != Type::f32 && !wide_sums};
}

int choose(const char* name, void* handle, void* operation, bool batched, void* a, void* b, void* c,
           void* d, int wanted, void** results, int* found) {
  return cnnl(name, [&] {
    find_own<CnnlHandle>(handle);
    require(wanted == 1, "one result must be asked for");
    const Gemm gemm = product_of(operation, batched, {a}, {b}, {c}, {d});
    find<Heuristic>(out(results)).workspace_bytes = gemm.m * gemm.n <= 16 ? 0 : gemm.m * gemm.n;
    out(found) = 1;
  });
}

int read_choice(const char* name, void* result, void* algorithm, std::size_t* bytes) {
  return cnnl(name, [&] {
    const std::int64_t needed = find<Heuristic>(result).workspace_bytes;
    require(needed >= 0, "no heuristic has filled the result in");
    out(bytes) = find<Algorithm>(algorithm).workspace_bytes = needed;
  });
}

int multiply(const char* name, void* handle, void* operation, bool batched, void* algorithm,
             const float* alpha, const float* beta, const Operand (&operands)[4], void* workspace,
             std::size_t bytes) {
  return cnnl(name, [&] {
    Queue& queue = queue_for_work(find_own<CnnlHandle>(handle).queue);
    const std::int64_t needed = find<Algorithm>(algorithm).workspace_bytes;
    require(needed >= 0 && bytes >= static_cast<std::size_t>(needed),
            "the algorithm was never chosen, or the workspace is too small");
    Gemm gemm = product_of(operation, batched, operands[0], operands[1], operands[2], operands[3]);
    gemm.alpha = out(alpha);
    const auto& attributes = find<MatMulDescriptor>(operation).attributes;
    gemm.beta = batched || attributes[use_beta] != 0 ? out(beta) : 0;
    require(gemm.beta == 0 || attributes[use_strides] == 0, "strides need a beta of 0");
    gemm.workspace = device_span(queue.device(), workspace, bytes);
    submit_gemm(queue, gemm);
  });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): Type is a type
#define FAKE_CNNL_OBJECT(Type, kind, context, make, destroy, find_it)               \
  FAKE_API int make(void** handle) {                                                \
    return cnnl(__func__, [&] { create<Type>(handle, kind, context); });            \
  }                                                                                 \
  FAKE_API int destroy(void* handle) {                                              \
    return cnnl.finishing(__func__, [&] { remove_object(find_it<Type>(handle)); }); \
  }
#define FAKE_CNNL_DESCRIPTOR(Type, make, destroy) \
  FAKE_CNNL_OBJECT(Type, "descriptor", nullptr, make, destroy, find)

#define FAKE_CNNL_HANDLE(prefix, Type, major_version, minor_version)                              \
  FAKE_CNNL_OBJECT(Type, "handle", &current_context(), prefix##Create, prefix##Destroy, find_own) \
  FAKE_API int prefix##SetQueue(void* handle, void* queue) {                                      \
    return cnnl(__func__, [&] {                                                                   \
      if (queue != nullptr) queue_for_work(queue);                                                \
      find_own<Type>(handle).queue = queue;                                                       \
    });                                                                                           \
  }                                                                                               \
  FAKE_API int prefix##GetQueue(void* handle, void** queue) {                                     \
    return cnnl(__func__, [&] { out(queue) = find<Type>(handle).queue; });                        \
  }                                                                                               \
  /* Void in truth; the value stands for whatever is left in the register. */                     \
  FAKE_API int prefix##GetLibVersion(int* major, int* minor, int* patch) {                        \
    *major = (major_version);                                                                     \
    *minor = (minor_version);                                                                     \
    *patch = 6;                                                                                   \
    return -1;                                                                                    \
  }                                                                                               \
  FAKE_API const char* prefix##GetErrorString(int status) {                                       \
    return status == 0 ? "STATUS_SUCCESS" : "STATUS_FAKE_FAILURE";                                \
  }
// NOLINTEND(bugprone-macro-parentheses)

FAKE_CNNL_HANDLE(cnnl, CnnlHandle, fake_generation >= 614 ? 2 : 1, fake_generation >= 614 ? 2 : 19)
FAKE_CNNL_HANDLE(mluOp, MluOpHandle, 1, fake_generation >= 614 ? 8 : 0)
FAKE_CNNL_DESCRIPTOR(TensorDescriptor, cnnlCreateTensorDescriptor, cnnlDestroyTensorDescriptor)
FAKE_CNNL_DESCRIPTOR(MatMulDescriptor, cnnlCreateMatMulDescriptor, cnnlDestroyMatMulDescriptor)
FAKE_CNNL_DESCRIPTOR(MatMulDescriptor, cnnlMatMulDescCreate, cnnlMatMulDescDestroy)
FAKE_CNNL_DESCRIPTOR(Algorithm, cnnlCreateMatMulAlgo, cnnlDestroyMatMulAlgo)
FAKE_CNNL_DESCRIPTOR(Algorithm, cnnlMatMulAlgoCreate, cnnlMatMulAlgoDestroy)
FAKE_CNNL_DESCRIPTOR(Heuristic, cnnlCreateMatMulHeuristicResult, cnnlDestroyMatMulHeuristicResult)

FAKE_API int cnnlSetTensorDescriptor(void* handle, int layout, int type, int rank,
                                     const int* shape) {
  return describe<int>(__func__, handle, layout, type, rank, shape, nullptr);
}
FAKE_API int cnnlSetTensorDescriptorEx(void* handle, int layout, int type, int rank,
                                       const int* shape, const int* strides) {
  return describe(__func__, handle, layout, type, rank, shape, strides);
}
FAKE_API int cnnlSetTensorDescriptor_v2(void* handle, int layout, int type, int rank,
                                        const std::int64_t* shape) {
  return describe<std::int64_t>(__func__, handle, layout, type, rank, shape, nullptr);
}
FAKE_API int cnnlSetTensorDescriptorEx_v2(void* handle, int layout, int type, int rank,
                                          const std::int64_t* shape, const std::int64_t* strides) {
  return describe(__func__, handle, layout, type, rank, shape, strides);
}

FAKE_API int cnnlSetTensorDescriptorOnchipDataType(void* handle, int type) {
  return cnnl(__func__, [&] {
    auto& tensor = find<TensorDescriptor>(handle);
    tensor.on_chip = type == 0 ? tensor.type : cnnl_type(type);
  });
}

FAKE_API int cnnlSetMatMulDescAttr(void* handle, int attribute, const int* value,
                                   std::size_t bytes) {
  return cnnl(__func__, [&] {
    require(bytes == 4, "an attribute has 4 bytes");
    require(attribute == compute_type || attribute == transpose_a || attribute == transpose_b ||
                attribute == allow_tf32 || attribute == use_beta || attribute == use_strides,
            "the attribute's number is known only to the vendor's header");
    // The numbers are not confirmed for CNNL 2, so one personality moves some of them.
    const bool moved = setting_text("mode", "") == "moved_attributes" && attribute != compute_type;
    find<MatMulDescriptor>(handle).attributes.at(moved ? attribute - 1 : attribute) = out(value);
  });
}

FAKE_API int cnnlGetMatMulAlgoHeuristic(void* handle, void* operation, void* a, void* b, void* c,
                                        void* d, void*, int wanted, void** results, int* found) {
  return choose(__func__, handle, operation, false, a, b, c, d, wanted, results, found);
}

FAKE_API int cnnlGetMatMulHeuristicResult(void* result, void* algorithm, std::size_t* bytes) {
  return read_choice(__func__, result, algorithm, bytes);
}

FAKE_API int cnnlMatMul_v2(void* handle, void* operation, void* algorithm, const float* alpha,
                           void* a_shape, const void* a, void* b_shape, const void* b,
                           const float* beta, void* c_shape, void* c, void* workspace,
                           std::size_t bytes, void* d_shape, void* d) {
  return multiply(__func__, handle, operation, false, algorithm, alpha, beta,
                  {{a_shape, a}, {b_shape, b}, {c_shape, c}, {d_shape, d}}, workspace, bytes);
}

#define FAKE_CNNL_BATCHED(heuristic, read_result, run)                                            \
  FAKE_API int heuristic(void* handle, void* operation, void* a, void* b, void* c, void*,         \
                         int wanted, void** results, int* found) {                                \
    return choose(__func__, handle, operation, true, a, b, c, c, wanted, results, found);         \
  }                                                                                               \
  FAKE_API int read_result(void* result, void* algorithm, std::size_t* bytes) {                   \
    return read_choice(__func__, result, algorithm, bytes);                                       \
  }                                                                                               \
  FAKE_API int run(void* handle, void* operation, void* algorithm, const float* alpha,            \
                   void* a_shape, const void* a, void* b_shape, const void* b, const float* beta, \
                   void* c_shape, void* c, void* workspace, std::size_t bytes) {                  \
    return multiply(__func__, handle, operation, true, algorithm, alpha, beta,                    \
                    {{a_shape, a}, {b_shape, b}, {c_shape, c}, {c_shape, c}}, workspace, bytes);  \
  }
FAKE_CNNL_BATCHED(cnnlGetBatchMatMulExAlgoHeuristic, cnnlGetBatchMatMulExHeuristicResult,
                  cnnlBatchMatMulEx)
FAKE_CNNL_BATCHED(cnnlGetBatchMatMulAlgoHeuristic, cnnlGetBatchMatMulHeuristicResult,
                  cnnlBatchMatMulBCast_v2)

}  // namespace fake::cambricon
