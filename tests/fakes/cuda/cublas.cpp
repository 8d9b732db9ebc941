// cuBLAS, and the handles of cuBLASLt and cuDNN.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "fakes/cuda/common.hpp"

namespace fake::cuda {
namespace {

constexpr Library cublas = {"cuda",
                            {.invalid_value = 7,
                             .invalid_handle = 1,
                             .invalid_device = 7,
                             .no_context = 1,
                             .wrong_context = 13,
                             .out_of_memory = 3,
                             .unsupported = 15,
                             .failed = 14,
                             .lost = 13,
                             .forked = 1,
                             .exited = 1}};
constexpr Library cudnn = {"cuda",
                           {.invalid_value = 2000,
                            .invalid_handle = 2000,
                            .invalid_device = 2000,
                            .no_context = 1001,
                            .wrong_context = 2000,
                            .out_of_memory = 4003,
                            .unsupported = 3000,
                            .failed = 4000,
                            .lost = 5000,
                            .forked = 1001,
                            .exited = 1001}};

struct Blas : QueueBinding {
  const void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
  bool workspace_was_reset = false;
  int math_mode = 0, pointer_mode = 0;
};
struct BlasLt : Object {};
struct LtOperation : Object {
  int compute = 0, transposes[2] = {};
};
struct LtLayout : Object {
  int type = 0;
  std::int64_t rows = 0, columns = 0, leading = 0;
};
struct Dnn : QueueBinding {};

// Waits for the whole device, which no capture on it survives, whatever its mode or thread.
void destroy_handle(const Object& handle) {
  const Context& context = *handle.context;
  remove_object(handle);
  spoil_captures(context, "destroying a handle");
  spin_until_idle(context);
}

struct Operand {
  const void* data;
  int type;
  std::int64_t leading;
  long long stride = 0;
};

struct BlasCall {
  int transpose_a, transpose_b;
  std::int64_t m, n, k;
  const void* alpha;
  Operand a, b;
  const void* beta;
  Operand c;
  int compute;
  std::int64_t batch = 1;
};

Type type_numbered(int number) {
  switch (number) {
    case 0:
      return Type::f32;
    case 1:
      return Type::f64;
    case 2:
      return Type::f16;
    case 3:
      return Type::i8;
    case 10:
      return Type::i32;
    case 14:
      return Type::bf16;
    default:
      decline(codes().unsupported);
  }
}

// The type of alpha and beta, for a combination that cuBLAS supports.
Type scalar_type(int compute, Type in, Type result) {
  const auto only = [](bool supported, Type scalar) {
    if (!supported) decline(codes().unsupported);
    return scalar;
  };
  switch (compute) {
    case 64:
    case 65:
      return only(in == Type::f16 && result == in, Type::f16);
    case 70:
    case 71:
      return only(in == Type::f64 && result == in, Type::f64);
    case 72:
    case 73:
      return only(in == Type::i8 && result == Type::i32, Type::i32);
    case 74:
    case 75:
    case 77:
      return only(in == Type::f32 && result == in, Type::f32);
    case 68:
    case 69:
      return only(result == Type::f32 ? in != Type::f64 && in != Type::i32
                                      : result == in && size_of(in) == 2,
                  Type::f32);
    default:
      refuse(codes().invalid_value, "compute type %d is unknown", compute);
  }
}

int input_bits(const Blas& blas, int compute, Type in) {
  const char* veto = std::getenv("NVIDIA_TF32_OVERRIDE");
  const bool tf32 = compute == 77 || (compute == 68 && (blas.math_mode & 15) == 3);
  if (tf32) return in == Type::f32 && (veto == nullptr || *veto != '0') ? tf32_bits : 0;
  return compute == 74 ? 10 : compute == 75 ? 7 : 0;
}

Matrix column_major(const Operand& operand, int transpose, std::int64_t rows,
                    std::int64_t columns) {
  require(transpose >= 0 && transpose <= 2, "the transpose flag is unknown");
  require(operand.leading >= std::max<std::int64_t>(1, transpose != 0 ? columns : rows),
          "a leading dimension is too small");
  const Matrix stored = {operand.data, type_numbered(operand.type), 1, operand.leading,
                         operand.stride};
  return stored.transposed(transpose != 0);
}

double scalar_at(const void* pointer, Type type) {
  double value = 0;
  load(type, host_span(pointer, size_of(type)).contents().data(), &value, 1);
  return value;
}

void check_batch_strides(const BlasCall& call, Type in) {
  if (call.batch <= 1) return;
  require(call.a.stride != 0 && call.b.stride != 0 && call.c.stride != 0,
          "a batch stride must not be 0");
  // A violation, unlike a misaligned first matrix: nothing promises that cuBLAS notices this.
  if (in == Type::i8 && (call.a.stride | call.b.stride) % 4 != 0) {
    refuse(codes().unsupported, "the batch strides of i8 matrices must be multiples of 4");
  }
}

int blas_gemm(const char* name, void* handle, const BlasCall& call) {
  return cublas(name, [&] {
    const auto& blas = find_own<Blas>(handle);
    if (blas.pointer_mode != 0) decline(codes().unsupported);  // scalars on the device
    Gemm gemm = {.m = call.m, .n = call.n, .k = call.k, .batch = call.batch};
    gemm.a = column_major(call.a, call.transpose_a, call.m, call.k);
    gemm.b = column_major(call.b, call.transpose_b, call.k, call.n);
    gemm.c = gemm.d = column_major(call.c, 0, call.m, call.n);
    const Type scalar = scalar_type(call.compute, gemm.a.type, gemm.c.type);
    const Address starts = address_of(call.a.data) | address_of(call.b.data);
    if (gemm.a.type != gemm.b.type ||
        (gemm.a.type == Type::i8 && (starts | call.a.leading | call.b.leading) % 4 != 0)) {
      decline(codes().unsupported);
    }
    check_batch_strides(call, gemm.a.type);
    if (gemm.a.type == Type::bf16 && setting("chip", 90) < 80) decline(8);
    if (blas.workspace_was_reset) violation("setting the stream has reset the workspace");
    gemm.alpha = scalar_at(call.alpha, scalar);
    gemm.beta = scalar_at(call.beta, scalar);
    gemm.input_bits = input_bits(blas, call.compute, gemm.a.type);
    gemm.workspace = device_span(current_device(), blas.workspace, blas.workspace_bytes);
    Queue& queue = stream_for_work(blas.queue);
    const bool allocates = queue.recording && blas.workspace_bytes == 0;
    if (allocates) capture_node(queue, NodeKind::allocation, nullptr);
    submit_gemm(queue, gemm);
    if (allocates) capture_node(queue, NodeKind::release, nullptr);
  });
}

Matrix lt_matrix(const void* data, const void* handle, int transpose, std::int64_t rows,
                 std::int64_t columns) {
  const auto& layout = find<LtLayout>(handle);
  require(layout.rows == (transpose != 0 ? columns : rows) &&
              layout.columns == (transpose != 0 ? rows : columns),
          "the shapes do not agree");
  return column_major({data, layout.type, layout.leading}, transpose, rows, columns);
}

void bind_stream(QueueBinding& binding, void* stream) {
  require_own_context(stream_named(stream));
  binding.queue = stream;
}

}  // namespace

FAKE_API int cublasCreate_v2(void** handle) {
  return cublas(__func__, [&] {
    unsafe_in_captures();
    create<Blas>(handle, "handle", &runtime_context());
  });
}

FAKE_API int cublasDestroy_v2(void* handle) {
  return cublas.finishing(__func__, [&] { destroy_handle(find_own<Blas>(handle)); });
}

FAKE_API int cublasGetVersion_v2(void*, int* version) {
  return cublas(__func__, [&] { out(version) = fake_generation * 10; });
}

FAKE_API int cublasGetProperty(int property, int* value) {
  return cublas(__func__, [&] { out(value) = property == 0 ? fake_generation / 1000 : 0; });
}

FAKE_API const char* cublasGetStatusName(int status) {
  return status == 0 ? "CUBLAS_STATUS_SUCCESS" : "CUBLAS_STATUS_FAKE_FAILURE";
}
FAKE_API const char* cublasGetStatusString(int status) { return cublasGetStatusName(status); }

FAKE_API int cublasSetStream_v2(void* handle, void* stream) {
  return cublas(__func__, [&] {
    auto& blas = find_own<Blas>(handle);
    bind_stream(blas, stream);
    blas.workspace_was_reset |= blas.workspace_bytes != 0;
    blas.workspace_bytes = 0;
  });
}

FAKE_API int cublasGetStream_v2(void* handle, void** stream) {
  return cublas(__func__, [&] { out(stream) = find<Blas>(handle).queue; });
}

FAKE_API int cublasSetWorkspace_v2(void* handle, void* workspace, std::size_t bytes) {
  return cublas(__func__, [&] {
    auto& blas = find_own<Blas>(handle);
    require(address_of(workspace) % 256 == 0, "the workspace must be aligned to 256 bytes");
    device_span(current_device(), workspace, bytes);
    blas.workspace = workspace;
    blas.workspace_bytes = bytes;
    blas.workspace_was_reset = false;
  });
}

FAKE_API int cublasSetMathMode(void* handle, int mode) {
  return cublas(__func__, [&] {
    require((mode & ~16) >= 0 && (mode & ~16) <= 4, "the math mode is unknown");
    find<Blas>(handle).math_mode = mode;
  });
}

FAKE_API int cublasGetMathMode(void* handle, int* mode) {
  return cublas(__func__, [&] { out(mode) = find<Blas>(handle).math_mode; });
}

FAKE_API int cublasSetPointerMode_v2(void* handle, int mode) {
  return cublas(__func__, [&] { find<Blas>(handle).pointer_mode = mode; });
}

FAKE_API int cublasGetPointerMode_v2(void* handle, int* mode) {
  return cublas(__func__, [&] { out(mode) = find<Blas>(handle).pointer_mode; });
}

// NOLINTBEGIN(bugprone-macro-parentheses): Int is a type
#define FAKE_TYPED_GEMM(letter, suffix, Int, type, compute)                                       \
  FAKE_API int cublas##letter##gemm_v2##suffix(                                                   \
      void* handle, int ta, int tb, Int m, Int n, Int k, const void* alpha, const void* a,        \
      Int lda, const void* b, Int ldb, const void* beta, void* c, Int ldc) {                      \
    return blas_gemm(                                                                             \
        __func__, handle,                                                                         \
        {ta, tb, m, n, k, alpha, {a, type, lda}, {b, type, ldb}, beta, {c, type, ldc}, compute}); \
  }                                                                                               \
  FAKE_API int cublas##letter##gemmStridedBatched##suffix(                                        \
      void* handle, int ta, int tb, Int m, Int n, Int k, const void* alpha, const void* a,        \
      Int lda, long long sa, const void* b, Int ldb, long long sb, const void* beta, void* c,     \
      Int ldc, long long sc, Int batch) {                                                         \
    return blas_gemm(__func__, handle,                                                            \
                     {ta,                                                                         \
                      tb,                                                                         \
                      m,                                                                          \
                      n,                                                                          \
                      k,                                                                          \
                      alpha,                                                                      \
                      {a, type, lda, sa},                                                         \
                      {b, type, ldb, sb},                                                         \
                      beta,                                                                       \
                      {c, type, ldc, sc},                                                         \
                      compute,                                                                    \
                      batch});                                                                    \
  }

#define FAKE_GEMMS(suffix, Int)                                                                    \
  FAKE_TYPED_GEMM(S, suffix, Int, 0, 68)                                                           \
  FAKE_TYPED_GEMM(D, suffix, Int, 1, 70)                                                           \
  FAKE_API int cublasGemmEx##suffix(void* handle, int ta, int tb, Int m, Int n, Int k,             \
                                    const void* alpha, const void* a, int a_type, Int lda,         \
                                    const void* b, int b_type, Int ldb, const void* beta, void* c, \
                                    int c_type, Int ldc, int compute, int) {                       \
    return blas_gemm(__func__, handle,                                                             \
                     {ta,                                                                          \
                      tb,                                                                          \
                      m,                                                                           \
                      n,                                                                           \
                      k,                                                                           \
                      alpha,                                                                       \
                      {a, a_type, lda},                                                            \
                      {b, b_type, ldb},                                                            \
                      beta,                                                                        \
                      {c, c_type, ldc},                                                            \
                      compute});                                                                   \
  }                                                                                                \
  FAKE_API int cublasGemmStridedBatchedEx##suffix(                                                 \
      void* handle, int ta, int tb, Int m, Int n, Int k, const void* alpha, const void* a,         \
      int a_type, Int lda, long long sa, const void* b, int b_type, Int ldb, long long sb,         \
      const void* beta, void* c, int c_type, Int ldc, long long sc, Int batch, int compute, int) { \
    return blas_gemm(__func__, handle,                                                             \
                     {ta,                                                                          \
                      tb,                                                                          \
                      m,                                                                           \
                      n,                                                                           \
                      k,                                                                           \
                      alpha,                                                                       \
                      {a, a_type, lda, sa},                                                        \
                      {b, b_type, ldb, sb},                                                        \
                      beta,                                                                        \
                      {c, c_type, ldc, sc},                                                        \
                      compute,                                                                     \
                      batch});                                                                     \
  }
// NOLINTEND(bugprone-macro-parentheses)
FAKE_GEMMS(, int)
FAKE_GEMMS(_64, std::int64_t)

FAKE_API int cublasLtCreate(void** handle) {
  return cublas(__func__, [&] { create<BlasLt>(handle, "handle", &runtime_context()); });
}

FAKE_API int cublasLtDestroy(void* handle) {
  return cublas.finishing(__func__, [&] { destroy_handle(find_own<BlasLt>(handle)); });
}

FAKE_API int cublasLtMatmulDescCreate(void** handle, int compute, int) {
  return cublas(__func__, [&] { create<LtOperation>(handle, "descriptor").compute = compute; });
}

FAKE_API int cublasLtMatmulDescSetAttribute(void* handle, int attribute, const int* value,
                                            std::size_t bytes) {
  return cublas(__func__, [&] {
    if (attribute != 3 && attribute != 4) decline(codes().unsupported);  // only the transposes
    require(bytes == sizeof(int), "the attribute has 4 bytes");
    find<LtOperation>(handle).transposes[attribute - 3] = out(value);
  });
}

FAKE_API int cublasLtMatmulDescDestroy(void* handle) {
  return cublas.finishing(__func__, [&] { remove_object(find<LtOperation>(handle)); });
}

FAKE_API int cublasLtMatrixLayoutCreate(void** handle, int type, std::int64_t rows,
                                        std::int64_t columns, std::int64_t leading) {
  return cublas(__func__, [&] {
    auto& layout = create<LtLayout>(handle, "descriptor");
    layout.type = type;
    layout.rows = rows;
    layout.columns = columns;
    layout.leading = leading;
  });
}

FAKE_API int cublasLtMatrixLayoutDestroy(void* handle) {
  return cublas.finishing(__func__, [&] { remove_object(find<LtLayout>(handle)); });
}

// The workspace comes with each call, so a capture gets no allocation nodes.
FAKE_API int cublasLtMatmul(void* handle, void* descriptor, const void* alpha, const void* a,
                            void* a_layout, const void* b, void* b_layout, const void* beta,
                            const void* c, void* c_layout, void* d, void* d_layout, const void*,
                            void* workspace, std::size_t workspace_bytes, void* stream) {
  return cublas(__func__, [&] {
    find_own<BlasLt>(handle);
    const auto& operation = find<LtOperation>(descriptor);
    const auto &left = find<LtLayout>(a_layout), &result = find<LtLayout>(d_layout);
    Gemm gemm = {.m = result.rows,
                 .n = result.columns,
                 .k = operation.transposes[0] != 0 ? left.rows : left.columns};
    gemm.a = lt_matrix(a, a_layout, operation.transposes[0], gemm.m, gemm.k);
    gemm.b = lt_matrix(b, b_layout, operation.transposes[1], gemm.k, gemm.n);
    gemm.c = lt_matrix(c, c_layout, 0, gemm.m, gemm.n);
    gemm.d = lt_matrix(d, d_layout, 0, gemm.m, gemm.n);
    const Type scalar = scalar_type(operation.compute, gemm.a.type, gemm.d.type);
    gemm.alpha = scalar_at(alpha, scalar);
    gemm.beta = scalar_at(beta, scalar);
    gemm.input_bits = input_bits({}, operation.compute, gemm.a.type);
    require(address_of(workspace) % 256 == 0, "the workspace must be aligned to 256 bytes");
    gemm.workspace = device_span(current_device(), workspace, workspace_bytes);
    submit_gemm(stream_for_work(stream), gemm);
  });
}

FAKE_API int cublasLtGetProperty(int property, int* value) {
  return cublasGetProperty(property, value);
}

FAKE_API std::size_t cublasLtGetVersion() { return fake_generation * 10; }
FAKE_API const char* cublasLtGetStatusName(int status) { return cublasGetStatusName(status); }
FAKE_API const char* cublasLtGetStatusString(int status) { return cublasGetStatusName(status); }

FAKE_API int cudnnCreate(void** handle) {
  return cudnn(__func__, [&] { create<Dnn>(handle, "handle", &runtime_context()); });
}

FAKE_API int cudnnDestroy(void* handle) {
  return cudnn.finishing(__func__, [&] { destroy_handle(find_own<Dnn>(handle)); });
}

FAKE_API int cudnnSetStream(void* handle, void* stream) {
  return cudnn(__func__, [&] { bind_stream(find_own<Dnn>(handle), stream); });
}

FAKE_API int cudnnGetStream(void* handle, void** stream) {
  return cudnn(__func__, [&] { out(stream) = find<Dnn>(handle).queue; });
}

FAKE_API int cudnnGetProperty(int property, int* value) {
  return cudnn(__func__, [&] { out(value) = property == 0 ? 9 : property == 1 ? 13 : 0; });
}

FAKE_API std::size_t cudnnGetVersion() { return 91300; }
FAKE_API const char* cudnnGetErrorString(int status) {
  return status == 0 ? "CUDNN_STATUS_SUCCESS" : "CUDNN_STATUS_FAKE_FAILURE";
}

}  // namespace fake::cuda
