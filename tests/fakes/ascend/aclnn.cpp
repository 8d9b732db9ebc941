// aclnn's descriptors, matrix products and zeroing.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdlib>
#include <functional>

#include "fakes/ascend/common.hpp"

namespace fake::ascend {

// Not file-local: one library makes these and another uses them.
struct Tensor : Object {
  std::vector<std::int64_t> shape, strides;
  Type type = Type::f32;
  Address data = 0;

  std::int64_t from_end(std::size_t i) const { return shape[shape.size() - i]; }
  std::int64_t batch() const { return shape.size() == 3 ? shape[0] : 1; }
  Matrix matrix() const {
    const std::size_t rank = shape.size();
    return {pointer_to(data), type, strides[rank - 2], strides[rank - 1],
            batch() > 1 ? strides[0] : 0};
  }
};

struct Scalar : Object {
  double value = 0;
};

struct Executor : Object {
  std::string_view operation;
  std::function<void(Queue&, const Span& workspace)> submit;
  std::uint64_t workspace_bytes = 0;
  bool repeatable = false;
};

namespace {

constexpr Library aclnn = {"ascend",
                           {.invalid_value = 161002,
                            .invalid_handle = 161001,
                            .invalid_device = 161002,
                            .no_context = 361001,
                            .wrong_context = 361001,
                            .out_of_memory = 361001,
                            .unsupported = 161002,
                            .failed = 561000,
                            .lost = 361001,
                            .forked = 561000,
                            .exited = 561000}};

struct Operands {
  const void *a, *b, *c, *result;
  double alpha = 1, beta = 0;
  bool transpose_a = false, transpose_b = false;
};

Type acl_type(int number) {
  constexpr Type types[] = {Type::f32, Type::f16, Type::i8,  Type::i32, Type::u8,  Type::u8,
                            Type::i16, Type::u16, Type::u32, Type::i64, Type::u64, Type::f64};
  require(number == 27 || (number >= 0 && number <= 11 && number != 5), "the type is unknown");
  return number == 27 ? Type::bf16 : types[number];
}

// The mantissa that the inputs are rounded to, for a combination that the chip accepts.
int cube_bits(Type a, Type b, Type result, int math) {
  const auto is_usable = [](Type t) {
    return t == Type::f32 || t == Type::f16 || (t == Type::bf16 && is_recent_chip());
  };
  const bool mixed_bf16 =
      (a == Type::bf16) != (b == Type::bf16) || (a == Type::bf16) != (result == Type::bf16);
  require(math >= 0 && math <= (fake_generation >= 900 ? 4 : 3), "the math type is unknown");
  if (!is_usable(a) || !is_usable(b) || !is_usable(result) || mixed_bf16 ||
      (math == 0 && a == Type::f32 && !is_recent_chip()) || (math == 2 && a == Type::bf16) ||
      (math == 3 && (a != Type::f32 || !is_recent_chip()))) {
    decline(codes().unsupported);
  }
  return math >= 1 && math <= 3 ? tf32_bits : 0;
}

// An operand of the shape rows by columns, where a batch of 1 is broadcast.
Matrix operand(const void* handle, std::size_t rank, const Gemm& gemm, std::int64_t rows,
               std::int64_t columns, bool transposed) {
  const auto& tensor = find<Tensor>(handle);
  require(rank != 0 ? tensor.shape.size() == rank : tensor.shape.size() / 2 == 1,
          "a tensor has the wrong rank");
  require(tensor.from_end(transposed ? 1 : 2) == rows &&
              tensor.from_end(transposed ? 2 : 1) == columns &&
              (tensor.batch() == 1 || tensor.batch() == gemm.batch),
          "the shapes do not agree");
  require(tensor.batch() <= 1 || tensor.strides[0] != 0, "a batch stride of 0 is not promised");
  return tensor.matrix().transposed(transposed);
}

// The manual lets only the form with a separate result broadcast, and the source never lets a.
void check_baddbmm_batches(const Operands& operands, std::int64_t batch, bool in_place) {
  require(find<Tensor>(operands.a).batch() == batch, "Baddbmm does not broadcast a's batch");
  require(!in_place || find<Tensor>(operands.b).batch() == batch,
          "the in-place form does not broadcast a batch");
}

bool is_tiny(double factor) { return std::abs(static_cast<float>(factor)) <= FLT_EPSILON; }

void set_factors(Gemm& gemm, std::string_view operation, const Operands& operands) {
  // These only scale c, and do so without asking whether beta is 0.
  const bool only_scales = (operation.ends_with("Addmm") && is_tiny(operands.alpha)) ||
                           (gemm.k == 0 && !operation.ends_with("Baddbmm"));
  gemm.alpha = only_scales ? 0 : operands.alpha;
  gemm.beta = !only_scales && is_tiny(operands.beta) ? 0 : operands.beta;
  gemm.always_reads_ab = !only_scales;
  // Whether releases before 8.5 skip c is unknown.
  gemm.always_reads_c = operands.c != nullptr && (only_scales || fake_generation < 850);
}

Executor& make_executor(std::string_view operation, std::uint64_t needed, std::uint64_t* bytes,
                        void** handle) {
  out(bytes) = needed;
  auto& executor = create<Executor>(handle, "descriptor", &current_context());
  executor.operation = operation;
  executor.workspace_bytes = needed;
  return executor;
}

void require_kernels() {
  current_context();
  if (setting_text("mode", "") == "no_kernels") decline(561112);
}

void plan(std::string_view operation, std::size_t rank, const Operands& operands, int math,
          std::uint64_t* workspace_bytes, void** handle) {
  require_kernels();
  if (family() == Family::b310) decline(561003);
  const auto &a = find<Tensor>(operands.a), &result = find<Tensor>(operands.result);
  require(a.shape.size() >= 2 && result.shape.size() >= 2, "a tensor has the wrong rank");
  Gemm gemm = {.m = result.from_end(2),
               .n = result.from_end(1),
               .k = a.from_end(operands.transpose_a ? 2 : 1),
               .batch = result.batch()};
  gemm.a = operand(operands.a, rank, gemm, gemm.m, gemm.k, operands.transpose_a);
  gemm.b = operand(operands.b, rank, gemm, gemm.k, gemm.n, operands.transpose_b);
  gemm.d = operand(operands.result, rank, gemm, gemm.m, gemm.n, false);
  if (operands.c != nullptr) gemm.c = operand(operands.c, 0, gemm, gemm.m, gemm.n, false);
  if (operation.ends_with("Baddbmm")) {
    check_baddbmm_batches(operands, gemm.batch, operation == "aclnnInplaceBaddbmm");
  }
  const bool dense = (gemm.n == 1 || gemm.d.column_step == 1) &&
                     (gemm.m == 1 || gemm.d.row_step == gemm.n) &&
                     (gemm.batch <= 1 || gemm.d.batch_step == gemm.m * gemm.n);
  require(dense || operands.c == operands.result, "a strided separate result is not promised");
  gemm.input_bits = cube_bits(gemm.a.type, gemm.b.type, gemm.d.type, math);
  set_factors(gemm, operation, operands);

  const std::uint64_t needed = gemm.m * gemm.n <= 16 ? 0 : round_up(gemm.m * gemm.n, 512);
  make_executor(operation, needed, workspace_bytes, handle).submit = [gemm](Queue& queue,
                                                                            const Span& workspace) {
    Gemm queued = gemm;
    queued.workspace = workspace;
    submit_gemm(queue, queued);
  };
}

// A tensor's bytes, as runs without gaps.
struct Runs {
  struct Axis {
    std::uint64_t count, step;
  };
  std::uint64_t length = 0, count = 1, extent = 0;
  std::vector<Axis> axes;

  std::uint64_t start_of(std::uint64_t run) const {
    std::uint64_t start = 0;
    for (const Axis& axis : axes) {
      start += run % axis.count * axis.step;
      run /= axis.count;
    }
    return start;
  }
};

Runs runs_of(const Tensor& tensor) {
  const std::uint64_t element = size_of(tensor.type);
  std::vector<Runs::Axis> axes;
  for (std::size_t i = 0; i < tensor.shape.size(); ++i) {
    const std::uint64_t count = tensor.shape[i];
    if (count == 0) return {};
    if (count > 1) axes.push_back({count, tensor.strides[i] * element});
  }
  std::sort(axes.begin(), axes.end(), [](const auto& a, const auto& b) { return a.step < b.step; });
  Runs runs;
  runs.length = runs.extent = element;
  for (const Runs::Axis& axis : axes) {
    runs.extent += (axis.count - 1) * axis.step;
    if (axis.step == runs.length) {
      runs.length *= axis.count;
    } else {
      runs.count *= axis.count;
      runs.axes.push_back(axis);
    }
  }
  return runs;
}

void submit_zeros(Queue& queue, Address data, const Runs& runs, const Span& workspace) {
  if (runs.length == 0) return;
  const Span target = device_span(queue.device(), data, runs.extent);
  submit(queue, [=] {
    scribble_on(workspace);
    const std::vector<char> zeros(std::min(runs.length, 64 * kib));
    for (std::uint64_t run = 0; run < runs.count; ++run) {
      for (std::uint64_t done = 0; done < runs.length; done += zeros.size()) {
        target.write(runs.start_of(run) + done, zeros.data(),
                     std::min<std::uint64_t>(zeros.size(), runs.length - done));
      }
    }
  });
  capture_workspace(queue, workspace);
}

// Uses the executor up, whatever else happens.
int execute(const char* name, void* workspace, std::uint64_t bytes, void* handle, void* stream) {
  return aclnn.finishing(name, [&] {
    const Executor executor = find<Executor>(handle);
    if (!executor.repeatable) remove_object(executor);
    if (is_failing()) return;
    require(executor.operation == name, "the executor was made for another operator");
    require(bytes >= executor.workspace_bytes, "the workspace is too small");
    Queue& queue = stream_for_work(stream);
    require_own_context(executor);
    executor.submit(queue, device_span(queue.device(), workspace, bytes));
  });
}

int plan_addition(const char* name, const char* operation, std::size_t rank, Operands operands,
                  const void* beta, const void* alpha, int math, std::uint64_t* bytes,
                  void** executor) {
  return aclnn(name, [&] {
    find<Tensor>(operands.c);
    operands.alpha = find<Scalar>(alpha).value;
    operands.beta = find<Scalar>(beta).value;
    plan(operation, rank, operands, math, bytes, executor);
  });
}

}  // namespace

FAKE_API void* aclCreateTensor(const std::int64_t* shape, std::uint64_t rank, int type,
                               const std::int64_t* strides, std::int64_t offset, int format,
                               const std::int64_t* storage_shape, std::uint64_t storage_rank,
                               void* data) {
  void* handle = nullptr;
  aclnn(__func__, [&] {
    require(shape != nullptr && strides != nullptr && storage_shape != nullptr && format == 2,
            "a tensor needs shapes, strides and the ND format");
    require(address_of(data) % 32 == 0, "a tensor's data must be aligned to 32 bytes");
    std::int64_t stored = 1, last = offset;
    bool empty = false;
    for (std::uint64_t i = 0; i < storage_rank; ++i) stored *= storage_shape[i];
    for (std::uint64_t i = 0; i < rank; ++i) {
      require(shape[i] >= 0 && strides[i] >= 0 && offset >= 0,
              "a shape, stride or offset is negative");
      last += (shape[i] - 1) * strides[i];
      empty |= shape[i] == 0;
    }
    require(empty || last < stored, "the view overruns its storage");
    const Type element = acl_type(type);
    auto& tensor = create<Tensor>(&handle, "descriptor");
    tensor.shape.assign(shape, shape + rank);
    tensor.strides.assign(strides, strides + rank);
    tensor.type = element;
    tensor.data = address_of(data) + offset * size_of(element);
  });
  return handle;
}

FAKE_API void* aclCreateScalar(const void* value, int type) {
  void* handle = nullptr;
  aclnn(__func__, [&] {
    require(value != nullptr, "a scalar needs a value");
    const Type element = acl_type(type);
    load(element, value, &create<Scalar>(&handle, "descriptor").value, 1);
  });
  return handle;
}

FAKE_API int aclDestroyTensor(void* tensor) {
  return aclnn.finishing(__func__, [&] { remove_object(find<Tensor>(tensor)); });
}

FAKE_API int aclDestroyScalar(void* scalar) {
  return aclnn.finishing(__func__, [&] { remove_object(find<Scalar>(scalar)); });
}

FAKE_API int aclSetAclOpExecutorRepeatable(void* executor) {
  return aclnn.finishing(__func__, [&] { find<Executor>(executor).repeatable = true; });
}

FAKE_API int aclDestroyAclOpExecutor(void* handle) {
  return aclnn.finishing(__func__, [&] {
    require(find<Executor>(handle).repeatable, "only a repeatable executor can be destroyed");
    remove_object(find<Executor>(handle));
  });
}

#define FAKE_ACLNN_EXECUTE(name)                                                          \
  FAKE_API int name(void* workspace, std::uint64_t bytes, void* executor, void* stream) { \
    return execute(__func__, workspace, bytes, executor, stream);                         \
  }

#define FAKE_ACLNN_PRODUCT(name, rank)                                                  \
  FAKE_ACLNN_EXECUTE(name)                                                              \
  FAKE_API int name##GetWorkspaceSize(void* a, void* b, void* result, std::int8_t math, \
                                      std::uint64_t* bytes, void** executor) {          \
    return aclnn(__func__, [&] {                                                        \
      plan(#name, rank, {a, b, nullptr, result}, math, bytes, executor);                \
    });                                                                                 \
  }
FAKE_ACLNN_PRODUCT(aclnnMatmul, 0)
FAKE_ACLNN_PRODUCT(aclnnMm, 2)
FAKE_ACLNN_PRODUCT(aclnnBatchMatMul, 3)

#define FAKE_ACLNN_ADDITION(name, in_place, rank)                                             \
  FAKE_ACLNN_EXECUTE(name)                                                                    \
  FAKE_ACLNN_EXECUTE(in_place)                                                                \
  FAKE_API int name##GetWorkspaceSize(void* c, void* a, void* b, void* beta, void* alpha,     \
                                      void* result, std::int8_t math, std::uint64_t* bytes,   \
                                      void** executor) {                                      \
    return plan_addition(__func__, #name, rank, {a, b, c, result}, beta, alpha, math, bytes,  \
                         executor);                                                           \
  }                                                                                           \
  FAKE_API int in_place##GetWorkspaceSize(void* c, void* a, void* b, void* beta, void* alpha, \
                                          std::int8_t math, std::uint64_t* bytes,             \
                                          void** executor) {                                  \
    return plan_addition(__func__, #in_place, rank, {a, b, c, c}, beta, alpha, math, bytes,   \
                         executor);                                                           \
  }
FAKE_ACLNN_ADDITION(aclnnAddmm, aclnnInplaceAddmm, 2)
FAKE_ACLNN_ADDITION(aclnnBaddbmm, aclnnInplaceBaddbmm, 3)

FAKE_ACLNN_EXECUTE(aclnnInplaceZero)
FAKE_API int aclnnInplaceZeroGetWorkspaceSize(void* handle, std::uint64_t* bytes, void** made) {
  return aclnn(__func__, [&] {
    const auto& tensor = find<Tensor>(handle);
    require_kernels();
    require(tensor.shape.size() <= 8, "a tensor has the wrong rank");
    if (tensor.type == Type::u32 || tensor.type == Type::u64) decline(codes().unsupported);
    const Runs runs = runs_of(tensor);
    // A tensor with gaps is zeroed as a packed copy, which is then scattered.
    const std::uint64_t needed = runs.count > 1 ? runs.count * runs.length : runs.length != 0;
    make_executor("aclnnInplaceZero", round_up(needed, 512), bytes, made).submit =
        [runs, data = tensor.data](Queue& queue, const Span& workspace) {
          submit_zeros(queue, data, runs, workspace);
        };
  });
}

FAKE_ACLNN_EXECUTE(aclnnGemm)
FAKE_API int aclnnGemmGetWorkspaceSize(void* a, void* b, void* c, float alpha, float beta,
                                       std::int64_t transpose_a, std::int64_t transpose_b,
                                       void* result, std::int8_t math, std::uint64_t* bytes,
                                       void** executor) {
  return aclnn(__func__, [&] {
    find<Tensor>(c);
    plan("aclnnGemm", 2, {a, b, c, result, alpha, beta, transpose_a != 0, transpose_b != 0}, math,
         bytes, executor);
  });
}

}  // namespace fake::ascend
