// The stand-in XDNN.
#include "xpu/xdnn.h"

#include <type_traits>

#include "fakes/kunlun/common.hpp"

namespace fake::kunlun {
namespace {

constexpr Library xdnn = {"kunlun",
                          {.invalid_value = 1,
                           .invalid_handle = 1,
                           .invalid_device = 1,
                           .no_context = 2,
                           .wrong_context = 2,
                           .out_of_memory = 3,
                           .unsupported = 4,
                           .failed = 2,
                           .lost = 2,
                           .forked = 2,
                           .exited = 2}};

struct XdnnContext : Object {
  Mark last;
};

template <class T>
constexpr Type type_of = std::is_same_v<T, float>     ? Type::f32
                         : std::is_same_v<T, float16> ? Type::f16
                                                      : Type::bf16;

// The mantissa that an arithmetic type leaves of fp32 inputs; 0 leaves all.
template <class T>
constexpr int arithmetic_bits = std::is_same_v<T, float> ? 0 : tf32_bits;

int on_context(const char* name, baidu::xpu::api::Context* context,
               const std::function<Mark(Queue&)>& issue) {
  return xdnn(name, [&] {
    auto& own = find_own<XdnnContext>(out(context).fake_handle.at(0));
    own.last = issue(stream_for_work(context->xpu_stream));
  });
}

Matrix row_major(const void* data, Type type, std::int64_t leading, bool transposed,
                 std::int64_t rows, std::int64_t columns) {
  require(leading >= (transposed ? rows : columns), "a leading dimension is too small");
  return Matrix{data, type, leading}.transposed(transposed);
}

}  // namespace
}  // namespace fake::kunlun

namespace baidu::xpu::api {

namespace own = fake::kunlun;

Context* create_context() {
  void* handle = nullptr;
  own::xdnn(__func__,
            [&] { fake::create<own::XdnnContext>(&handle, "handle", &fake::current_context()); });
  return handle != nullptr ? new Context{{handle}} : nullptr;
}

void destroy_context(Context* context) {
  own::xdnn.finishing(__func__, [&] {
    const auto& object = fake::find_own<own::XdnnContext>(fake::out(context).fake_handle.at(0));
    if (!reached(object.last)) fake::violation("the context's stream must be waited for first");
    remove_object(object);
  });
  delete context;
}

int Context::set_option(const char* name, const char* value) {
  return own::xdnn(__func__,
                   [&] { fake::require(name != nullptr && value != nullptr, "a text is null"); });
}

template <class T>
int constant(Context* context, T* data, std::int64_t length, T value) {
  return own::on_context("constant", context, [&](fake::Queue& queue) {
    fake::require(length > 0, "the length must be positive");
    const fake::Span span = device_span(queue.device(), data, length * sizeof(T));
    return submit(queue, [span, value] { span.fill(&value, sizeof(T)); });
  });
}

template <class T>
int copy(Context* context, const T* source, T* destination, std::int64_t length) {
  return own::on_context("copy", context, [&](fake::Queue& queue) {
    fake::require(length > 0, "the length must be positive");
    const std::uint64_t bytes = length * sizeof(T);
    return submit_copy(queue, device_span(queue.device(), destination, bytes),
                       device_span(queue.device(), source, bytes), {bytes});
  });
}

template <class TX, class TW, class TY, class TGEMM>
int fc_fusion(Context* context, const TX* a, const TW* b, TY* c, std::int64_t m, std::int64_t n,
              std::int64_t k, bool transpose_a, bool transpose_b, const float*, const float*,
              float*, std::int64_t lda, std::int64_t ldb, std::int64_t ldc, float alpha, float beta,
              const float* bias, const Activation_t& activation, const float*) {
  return own::on_context("fc_fusion", context, [&](fake::Queue& queue) {
    fake::require(m > 0 && n > 0 && k > 0, "the dimensions must be positive");
    if (bias != nullptr || activation.type != Activation_t::LINEAR) fake::decline(NOT_IMPLEMENT);
    const fake::Matrix result = own::row_major(c, own::type_of<TY>, ldc, false, m, n);
    return submit_gemm(queue, {.m = m,
                               .n = n,
                               .k = k,
                               .alpha = alpha,
                               .beta = beta,
                               .a = own::row_major(a, own::type_of<TX>, lda, transpose_a, m, k),
                               .b = own::row_major(b, own::type_of<TW>, ldb, transpose_b, k, n),
                               .c = result,
                               .d = result,
                               .input_bits = own::arithmetic_bits<TGEMM>});
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define FAKE_XDNN_MOVES(T)                                 \
  template int constant<T>(Context*, T*, std::int64_t, T); \
  template int copy<T>(Context*, const T*, T*, std::int64_t);
#define FAKE_XDNN_PRODUCT(T, Arithmetic)                                                          \
  template int fc_fusion<T, T, T, Arithmetic>(                                                    \
      Context*, const T*, const T*, T*, std::int64_t, std::int64_t, std::int64_t, bool, bool,     \
      const float*, const float*, float*, std::int64_t, std::int64_t, std::int64_t, float, float, \
      const float*, const Activation_t&, const float*);
// NOLINTEND(bugprone-macro-parentheses)
FAKE_XDNN_MOVES(std::int8_t)
FAKE_XDNN_MOVES(int)
FAKE_XDNN_MOVES(float)
FAKE_XDNN_PRODUCT(float, float)
FAKE_XDNN_PRODUCT(float, tfloat32)
FAKE_XDNN_PRODUCT(float, std::int16_t)
FAKE_XDNN_PRODUCT(float16, float)
FAKE_XDNN_PRODUCT(float16, float16)
FAKE_XDNN_PRODUCT(float16, std::int16_t)
FAKE_XDNN_PRODUCT(bfloat16, float)

}  // namespace baidu::xpu::api
